package support

import (
	"fmt"
	"strings"
	"time"
)

// Life gives "is supported until about 2027-06" or "has been out of support since 2026-10-15".
func (m Minor) Life(now time.Time) string {
	end := m.EndOfLife.String()
	if m.EndOfLife.wholeMonth {
		end = "about " + end
	}
	if m.Expected {
		end += " (expected)"
	}
	if m.Ended(now) {
		return "has been out of support since " + end
	}
	return "is supported until " + end
}

// Age is the sentence that goes with old facts.
func (c Catalog) Age() string {
	return fmt.Sprintf("The facts on support, patches and bulletins are of %s, %d days ago, so later ones are likely.",
		c.Date, c.Today.Sub(c.Date.first)/day)
}

// Refresh says how to get newer facts.
const Refresh = "Update the plugin, or pass newer facts with --catalog FILE."

// String gives the id, and the score if there is one.
func (b Bulletin) String() string {
	if b.CVSS == "" {
		return b.ID
	}
	return b.ID + " (CVSS " + b.CVSS + ")"
}

// URL is the bulletin's page.
func (b Bulletin) URL() string { return BulletinPages + strings.ToLower(b.ID) + "/" }

// BulletinPages lists all bulletins.
const BulletinPages = "https://istio.io/latest/news/security/"

// List names bulletins with their scores.
func List(bulletins []Bulletin) string {
	names := make([]string, len(bulletins))
	for i, b := range bulletins {
		names[i] = b.String()
	}
	return strings.Join(names, ", ")
}
