// Package unannounced holds the rules for lasting changes that no upgrade note tells of. They come from Istio's source.
package unannounced

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Rules are all the rules of this package.
var Rules = slices.Concat(tokenRules, policyRules, authorizerRules, entryRules, routingRules)

func source(tag, path string) string {
	return "https://github.com/istio/istio/blob/" + tag + "/" + path
}

// byAge is the order in which istiod takes config, up to 1.22.
func byAge(a, b metav1.Object) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		cmp.Compare(a.GetName()+"."+a.GetNamespace(), b.GetName()+"."+b.GetNamespace()))
}
