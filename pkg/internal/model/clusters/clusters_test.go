package clusters_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// member reads "CONTEXT key=value ...". Its name is its context's unless it has one, and via makes it a remote.
func member(t *testing.T, text string) clusters.Cluster {
	words := strings.Fields(text)
	says := map[string]string{"name": words[0]}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		says[key] = value
	}
	list := func(key string) []string {
		if says[key] == "" {
			return nil
		}
		return strings.Split(says[key], ",")
	}
	site := meshtest.Site{
		Name: says["name"], MeshID: says["mesh"], ServesRemotes: says["serves"] != "", Primaries: says["accepts"],
	}
	if says["via"] != "" {
		site.PrimaryAddress = meshtest.AddressOf(says["via"])
	}
	links := clusters.Links{Watches: list("watches"), Roots: list("roots")}
	return clusters.New(meshtest.Member(t, site).Named(words[0]).Mesh(), links)
}

func placeOfFirst(t *testing.T, given ...string) clusters.Place {
	var all []clusters.Cluster
	for _, text := range given {
		all = append(all, member(t, text))
	}
	return all[0].Among(all[1:])
}

func describe(p clusters.Place) string {
	m := p.Membership()
	if m == nil {
		return "alone"
	}
	parts := []string{fmt.Sprint("with ", m.Peers)}
	if p.Remote {
		parts = append(parts, "remote of ["+m.Primary+"]")
	}
	if len(m.NotGiven) > 0 {
		parts = append(parts, fmt.Sprint("lacks ", m.NotGiven))
	}
	for _, stranger := range p.Strangers {
		parts = append(parts, "distrusts "+stranger.Context())
	}
	return strings.Join(parts, ", ")
}

func TestAClusterIsPlacedByItsObjects(t *testing.T) {
	const east, west = "east watches=west", "west watches=east"
	for name, c := range map[string]struct {
		given []string
		want  string
	}{
		"separate meshes":        {[]string{"east", "west"}, "alone"},
		"multi-primary":          {[]string{east, west, "far"}, "with [west]"},
		"watched one way":        {[]string{"west", east}, "with [east]"},
		"a peer is not given":    {[]string{east}, "with [], lacks [west]"},
		"nor is a peer's peer":   {[]string{east, west + ",far"}, "with [west], lacks [far]"},
		"a Secret for itself":    {[]string{"east watches=east"}, "alone"},
		"contexts are not names": {[]string{east, "prod name=west"}, "with [prod]"},
		"roots in rotation":      {[]string{east + " roots=a,b", west + " roots=b,c"}, "with [west]"},
		"differing roots": {
			[]string{east + " roots=a", west + " roots=b"}, "with [], lacks [west], distrusts west",
		},
		"a namesake with another mesh id": {[]string{east + " mesh=a", west + " mesh=b"}, "with [], lacks [west]"},
		"namesakes told apart by roots": {
			[]string{east + " roots=a", "test name=west watches=east roots=b", west + " roots=a"}, "with [west]",
		},
		"namesakes that nothing tells apart": {[]string{east, "test name=west", "west"}, "with [], lacks [west]"},
		"a namesake that has its own east": {
			[]string{east + " roots=a", "e2 name=east watches=west roots=b", "w2 name=west watches=east roots=b"},
			"with [], lacks [west]",
		},
		"the odd one of three": {
			[]string{east + ",far roots=a", west + ",far roots=b", "far watches=east,west roots=b"},
			"with [], lacks [far west], distrusts west, distrusts far",
		},
		"a remote": {
			[]string{"west via=east accepts=east", east + " serves=1"}, "with [east], remote of [east]",
		},
		"a remote alone": {
			[]string{"west via=east accepts=east"}, "with [], remote of [], lacks [east]",
		},
		"watched by one that serves no remote": {[]string{"west via=east", east}, "with [east], remote of []"},
		"watched by one that it does not accept": {
			[]string{"west via=far accepts=far", east + " serves=1"}, "with [east], remote of [], lacks [far]",
		},
		"several primaries, told apart by address": {
			[]string{"west via=far accepts=*", east + ",far serves=1", "far watches=east,west serves=1"},
			"with [east far], remote of [far]",
		},
		"the one at its address is not given": {
			[]string{"west via=far accepts=east,far", east + ",far serves=1"}, "with [east], remote of [], lacks [far]",
		},
		"nor is it named": {
			[]string{"west via=far accepts=*", east + ",far serves=1"}, "with [east], remote of [], lacks [far]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := describe(placeOfFirst(t, c.given...)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestOnlyItsOwnRemotesUseARevision(t *testing.T) {
	const east = "east watches=west,far serves=1"
	for name, c := range map[string]struct {
		given, leaving []string
		used           bool
	}{
		"its remote":                    {[]string{east, "west via=east"}, nil, true},
		"one that is about to leave":    {[]string{east, "west via=east"}, []string{"west"}, false},
		"a primary with its own istiod": {[]string{east, "west watches=east"}, nil, false},
		"another's remote":              {[]string{east, "west via=far", "far watches=west serves=1"}, nil, false},
		"a remote of nobody known":      {[]string{east, "west via=lb", "far watches=west serves=1"}, nil, true},
	} {
		users, _ := placeOfFirst(t, c.given...).UsersElsewhere(meshtest.Old, c.leaving)
		if len(users) > 0 != c.used {
			t.Errorf("%s: got %v", name, users)
		}
	}
	absent := placeOfFirst(t, east, "west via=east").Absent([]string{"east", "west", "behind-one-secret"})
	if want := []string{"behind-one-secret", "far"}; !slices.Equal(absent, want) {
		t.Errorf("absent are %v, want %v", absent, want)
	}
}
