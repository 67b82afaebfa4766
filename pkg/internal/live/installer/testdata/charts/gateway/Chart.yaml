# In the shape of Istio's gateway charts from 1.21: the values sit under a key that the schema does not allow.
apiVersion: v2
name: gateway
version: 1.22.8
