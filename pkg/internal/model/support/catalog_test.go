package support

import (
	"strings"
	"testing"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

func version(t *testing.T, text string) release.Version {
	t.Helper()
	v, err := release.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestEmbeddedCoversEveryMinorThatHasRules(t *testing.T) {
	for _, facts := range release.Embedded().Minors {
		if _, known := Embedded().MinorOf(facts.Version()); !known {
			t.Errorf("1.%d is missing; run make catalog", facts.Minor)
		}
	}
}

// The wanted bulletins are from istio.io. Later ones are left out, so that new facts change nothing here.
func TestBulletins(t *testing.T) {
	c := Embedded()
	ids := func(bulletins []Bulletin) string {
		var short []string
		for _, id := range IDs(bulletins) {
			if id = strings.TrimPrefix(id, "ISTIO-SECURITY-"); "2026-003" <= id && id <= "2026-009" {
				short = append(short, id[len("2026-"):])
			}
		}
		return strings.Join(short, " ")
	}
	for _, row := range []struct{ from, to, naming, reopened, unassessed string }{
		{"1.30.8", "1.31.0", "007 008 009", "007 008 009", ""},
		{"1.30.6", "1.31.0", "007 008 009", "007", ""},
		{"1.30.5", "1.31.0", "007 008 009", "", ""},
		{"1.30.8", "1.31.4", "", "", ""},
		{"1.29.10", "1.30.7", "009", "", ""},
		{"1.29.0", "1.30.0", "004 005 006 007 008 009", "", ""},
		{"1.29.0", "1.30.2", "006 007 008 009", "", ""},
		{"1.28.0", "1.29.10", "", "", "009"},
		{"1.27.0", "1.28.10", "006", "", "007 008 009"},
		{"1.31.0", "1.32.99", "", "", ""},
	} {
		from, to := version(t, row.from), version(t, row.to)
		got := [3]string{ids(c.Naming(to)), ids(c.Reopened(from, to)), ids(c.Unassessed(to))}
		if got != [3]string{row.naming, row.reopened, row.unassessed} {
			t.Errorf("%+v: got %q", row, got)
		}
	}
}

const small = `kind: SupportCatalog/v1
date: 2030-01-10
minors:
  - {latest: 1.40.3, released: 2029-01-01, endOfLife: 2030-02-15}
  - {latest: 1.41.1, released: 2029-06-01, endOfLife: 2030-06, expected: true}
bulletins:
  - {id: B-1, published: 2029-07-01, affects: [{first: 1.40.0, fixed: 1.40.2}, {first: 1.41.0}]}
`

func TestDatesGoByTheGivenClock(t *testing.T) {
	c, err := Parse("small", []byte(small))
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range []struct {
		today            string
		minor            int
		soon, ended, old bool
	}{
		{"2030-02-15", 0, true, false, false}, {"2030-02-16", 0, true, true, false},
		{"2030-03-11", 1, false, false, false}, {"2030-03-12", 1, false, false, true},
		{"2030-04-03", 1, true, false, true}, {"2030-06-30", 1, true, false, true}, {"2030-07-01", 1, true, true, true},
	} {
		now, _ := time.Parse(time.DateOnly, row.today)
		m := c.Minors[row.minor]
		got := [3]bool{m.EndsSoon(now), m.Ended(now), c.On(now).Old()}
		if got != [3]bool{row.soon, row.ended, row.old} {
			t.Errorf("%+v: got %v", row, got)
		}
	}
}

func TestParseNamesTheFault(t *testing.T) {
	for _, c := range []struct{ old, now, says string }{
		{"\n", "\r\n", ""},
		{small, "---\n" + small + "---\n", ""},
		{small, "", "not of kind"},
		{small, "password: hunter2", "not of kind"},
		{small, small + "---\n" + small, "more than one document"},
		{"/v1", "/v2", "not of kind SupportCatalog/v1"},
		{"2030-02-15", "02/03/2030", "line 4: write the date like"},
		{"1.40.3", "1.40", "line 4: write the version with its patch"},
		{"expected", "expectd", "line 5: field expectd not found;"},
		{"date: 2030-01-10", "", "needs date"},
		{"released: 2029-06-01, ", "", "entry 2 of minors"},
		{"1.41.1", "1.42.1", "1.42.1 follows 1.40.3"},
		{"2029-01-01", "2031-01-01", "ends before it is released"},
		{"1.40.2", "1.40.4", "B-1: its fix, 1.40.4, must"},
		{"1.41.0", "1.39.0", "no listed minor"},
		{"1.41.0", "1.40.1", "once in affects"},
	} {
		_, err := Parse("mine.yaml", []byte(strings.ReplaceAll(small, c.old, c.now)))
		if (err == nil) != (c.says == "") ||
			err != nil && (!strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%q: got %v, want %q", c.now, err, c.says)
		}
	}
}
