package snapshot

import (
	"encoding/json"
	"strings"
)

// Location is a repository's host and path. Decoding drops the rest of a URL, which may hold a credential.
type Location string

// UnmarshalJSON implements json.Unmarshaler.
func (l *Location) UnmarshalJSON(data []byte) error {
	var text string
	if err := json.Unmarshal(data, &text); err != nil {
		return err
	}
	if _, rest, found := strings.Cut(text, "://"); found {
		text = rest
	}
	text, _, _ = strings.Cut(text, "?")
	*l = Location(text[strings.LastIndex(text, "@")+1:])
	return nil
}

// ChartSource is an Argo CD Application or a Flux repository.
type ChartSource = Config[ChartSourceSpec]

// ChartSourceSpec says where charts come from. URL is Flux's, and the others are Argo CD's.
type ChartSourceSpec struct {
	URL     Location         `json:"url,omitempty"`
	Source  *ArgoRepository  `json:"source,omitempty"`
	Sources []ArgoRepository `json:"sources,omitempty"`
}

// ArgoRepository is one source of an Application.
type ArgoRepository struct {
	RepoURL Location `json:"repoURL,omitempty"`
}

// Locations returns every repository that the object names.
func (s ChartSourceSpec) Locations() []Location {
	locations := []Location{s.URL}
	if s.Source != nil {
		locations = append(locations, s.Source.RepoURL)
	}
	for _, source := range s.Sources {
		locations = append(locations, source.RepoURL)
	}
	return locations
}

// SignaturePolicy is a Kyverno or Sigstore policy.
type SignaturePolicy = Config[SignaturePolicySpec]

// SignaturePolicySpec says which images must be signed. Images is Sigstore's, and Rules is Kyverno's.
type SignaturePolicySpec struct {
	Images []struct {
		Glob string `json:"glob,omitempty"`
	} `json:"images,omitempty"`
	Rules []struct {
		VerifyImages []struct {
			ImageReferences []string `json:"imageReferences,omitempty"`
		} `json:"verifyImages,omitempty"`
	} `json:"rules,omitempty"`
}

// Patterns returns the patterns of the images whose signatures the policy checks.
func (s SignaturePolicySpec) Patterns() []string {
	var patterns []string
	for _, image := range s.Images {
		patterns = append(patterns, image.Glob)
	}
	for _, rule := range s.Rules {
		for _, check := range rule.VerifyImages {
			patterns = append(patterns, check.ImageReferences...)
		}
	}
	return patterns
}

// The kinds that say where Istio's charts and images may come from.
var (
	ArgoChartSources = define[ChartSource](Resource{
		Group: "argoproj.io", Kind: "Application", Plural: "applications", OnDemand: true,
	})
	FluxHelmSources = define[ChartSource](Resource{
		Group: "source.toolkit.fluxcd.io", Kind: "HelmRepository", Plural: "helmrepositories", OnDemand: true,
	})
	FluxOCISources = define[ChartSource](Resource{
		Group: "source.toolkit.fluxcd.io", Kind: "OCIRepository", Plural: "ocirepositories", OnDemand: true,
	})

	KyvernoClusterPolicies = define[SignaturePolicy](Resource{
		Group: "kyverno.io", Kind: "ClusterPolicy", Plural: "clusterpolicies", OnDemand: true,
	})
	KyvernoPolicies = define[SignaturePolicy](Resource{
		Group: "kyverno.io", Kind: "Policy", Plural: "policies", OnDemand: true,
	})
	SigstorePolicies = define[SignaturePolicy](Resource{
		Group: "policy.sigstore.dev", Kind: "ClusterImagePolicy", Plural: "clusterimagepolicies", OnDemand: true,
	})
)
