# The overlay that the shop's Istio 1.31 is installed from. The default profile includes
# istio-ingressgateway. Pass this same file to canary: the plugin sets the new revision itself.
#
#   istioctl install -y -f istio.yaml           # the first revision also gets the tag "default"
#   istioctl tag set prod --revision 1-31-0
#   kubectl apply -f shop.yaml
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  profile: default
  revision: 1-31-0
  meshConfig:
    accessLogFile: /dev/stdout
