# A small shop whose three namespaces each choose their Istio revision in a different way.
# The images are placeholders: the lab runs no containers.

# By tag.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    istio.io/rev: prod
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, version: v1}
    spec:
      containers:
        - {name: web, image: "shop.example/web:1.0"}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cart, namespace: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart, version: v1}
    spec:
      containers:
        - {name: cart, image: "shop.example/cart:1.0"}
---
apiVersion: v1
kind: Service
metadata: {name: cart, namespace: shop}
spec:
  selector: {app: cart}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: shop, namespace: shop}
spec:
  selector: {istio: ingressgateway}
  servers:
    - port: {name: http, number: 80, protocol: HTTP}
      hosts: [shop.example]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: web, namespace: shop}
spec:
  hosts: [shop.example]
  gateways: [shop]
  http:
    - route:
        - destination: {host: web}
---
# By istio-injection, which follows the default tag.
apiVersion: v1
kind: Namespace
metadata:
  name: payments
  labels:
    istio-injection: enabled
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: payments}
spec:
  replicas: 1
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout, version: v1}
    spec:
      containers:
        - {name: checkout, image: "shop.example/checkout:1.0"}
---
apiVersion: v1
kind: Service
metadata: {name: checkout, namespace: payments}
spec:
  selector: {app: checkout}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ledger, namespace: payments}
spec:
  replicas: 2
  serviceName: ledger
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger, version: v1}
    spec:
      containers:
        - {name: ledger, image: "shop.example/ledger:1.0"}
---
apiVersion: v1
kind: Service
metadata: {name: ledger, namespace: payments}
spec:
  clusterIP: None
  selector: {app: ledger}
  ports:
    - {name: tcp, port: 5432}
---
# By the revision's own name.
apiVersion: v1
kind: Namespace
metadata:
  name: warehouse
  labels:
    istio.io/rev: 1-31-0
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: stock, namespace: warehouse}
spec:
  replicas: 1
  selector:
    matchLabels: {app: stock}
  template:
    metadata:
      labels: {app: stock, version: v1}
    spec:
      containers:
        - {name: stock, image: "shop.example/stock:1.0"}
---
apiVersion: v1
kind: Service
metadata: {name: stock, namespace: warehouse}
spec:
  selector: {app: stock}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: scanner, namespace: warehouse}
spec:
  selector:
    matchLabels: {app: scanner}
  template:
    metadata:
      labels: {app: scanner, version: v1}
    spec:
      containers:
        - {name: scanner, image: "shop.example/scanner:1.0"}
