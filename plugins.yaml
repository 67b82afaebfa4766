# k9s shortcuts, all read-only. Copy this file to ~/.config/k9s/plugins/meshupgrade.yaml.
# They need sh and less. Names from the cluster are passed as arguments, never inside the script.
plugins:
  meshupgrade-status:
    shortCut: Shift-W
    description: Istio upgrade status
    scopes: [namespaces, deployments]
    command: sh
    background: false
    args:
      - -c
      - &paged kubectl meshupgrade "$@" --color always 2>&1 | less -R
      - sh
      - status
      - --context=$CONTEXT
  meshupgrade-precheck:
    shortCut: Shift-Q
    description: Istio upgrade precheck
    scopes: [namespaces, deployments]
    command: sh
    background: false
    args:
      - -c
      - >-
        printf 'Istio version to go to, or Enter for the upgrade under way: ';
        kubectl meshupgrade "$@" --to "$(head -n 1)" --color always 2>&1 | less -R
      - sh
      - precheck
      - --context=$CONTEXT
  meshupgrade-proxy-diff-pod:
    shortCut: Shift-Y
    description: Proxy diff
    scopes: [pods]
    command: sh
    background: false
    args: [-c, *paged, sh, proxy-diff, pod/$NAME, --namespace=$NAMESPACE, --context=$CONTEXT]
  meshupgrade-proxy-diff-deployment:
    shortCut: Shift-Y
    description: Proxy diff
    scopes: [deployments]
    command: sh
    background: false
    args: [-c, *paged, sh, proxy-diff, deployment/$NAME, --namespace=$NAMESPACE, --context=$CONTEXT]
