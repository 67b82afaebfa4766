package record

import "testing"

func TestWhatIsKeptOfPrometheus(t *testing.T) {
	kept := Prometheus{"http://a.test", "/http.yml", `cluster="east"`}
	for given, want := range map[Prometheus]Prometheus{
		{}:                            kept,
		{Address: "http://a.test"}:    kept,
		{Address: "http://b.test"}:    {Address: "http://b.test", Matcher: kept.Matcher},
		{Address: None}:               {},
		{Config: None, Matcher: None}: {Address: kept.Address},
	} {
		if got, _ := given.Over(kept); got != want {
			t.Errorf("%+v: got %+v, want %+v", given, got, want)
		}
	}
}
