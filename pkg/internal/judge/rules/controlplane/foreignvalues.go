package controlplane

import (
	"maps"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
)

// istiodValues are the top-level keys of the istiod chart and its profiles, in any release from 1.16 on.
var istiodValues = strings.Fields(`
	affinity autoscaleBehavior autoscaleEnabled autoscaleMax autoscaleMin base cni compatibilityVersion configMap
	cpu crlConfigMapName defaults deploymentAnnotations deploymentLabels enabled env envVarFrom experimental
	extraContainerArgs gatewayClasses gateways global hub image initContainers ipFamilies ipFamilyPolicy istio_cni
	istiodRemote jwksResolverExtraRootCA keepaliveMaxServerConnectionAge memory meshConfig nodeSelector ownerName
	pdb pilot platform podAnnotations podLabels profile replicaCount resources revision revisionTags rollingMaxSurge
	rollingMaxUnavailable seccompProfile serviceAccountAnnotations serviceAnnotations sidecarInjectorWebhook
	sidecarInjectorWebhookAnnotations tag taint telemetry terminationMessagePolicy tolerations
	topologySpreadConstraints traceSampling trafficDistribution trustedZtunnelName trustedZtunnelNamespace variant
	volumeMounts volumes ztunnel`)

var foreignValuesRules = []precheck.Rule{{
	ID: "overlay-not-for-istiod", Severity: api.SeverityWarning,
	Source:  "https://istio.io/latest/docs/setup/install/helm/",
	Summary: "The values hold keys that the istiod chart lacks.",
	Fix:     "Pass only istiod's values with -f. A gateway's release keeps its own; change those with helm.",
	Match: func(c *precheck.Check) {
		if c.Overlay == nil || c.Overlay.IsOperator() {
			return
		}
		root, _ := c.Overlay.Get()
		values, _ := root.(map[string]any)
		foreign := slices.DeleteFunc(slices.Sorted(maps.Keys(values)), func(key string) bool {
			return slices.Contains(istiodValues, key)
		})
		if len(foreign) > 0 {
			c.Report(precheck.Hit{
				Objects: []api.Object{c.OverlayValues().Ref},
				Summary: "The istiod chart has no " + precheck.Enumerate(
					foreign,
				) + ", so these may be another chart's values.",
			})
		}
	},
}}
