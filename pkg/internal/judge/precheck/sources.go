package precheck

import "fmt"

// CanaryGuide is the address of Istio's guide to upgrading by revision.
const CanaryGuide = "https://istio.io/latest/docs/setup/upgrade/canary/"

// UpgradeNotes is the address of a minor's upgrade notes.
func UpgradeNotes(minor int) string { return announcement(minor) + "upgrade-notes/" }

// ChangeNotes is the address of a minor's change notes.
func ChangeNotes(minor int) string { return announcement(minor) + "change-notes/" }

func announcement(minor int) string {
	return fmt.Sprintf("https://istio.io/latest/news/releases/1.%d.x/announcing-1.%[1]d/", minor)
}

// ReleaseNote is the address of one note in Istio's repository.
func ReleaseNote(name string) string {
	return "https://github.com/istio/istio/blob/master/releasenotes/notes/" + name + ".yaml"
}
