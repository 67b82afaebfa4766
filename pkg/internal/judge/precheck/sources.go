package precheck

import (
	"fmt"
)

func upgradeNotes(minor int) string {
	return fmt.Sprintf("https://istio.io/latest/news/releases/1.%d.x/announcing-1.%[1]d/upgrade-notes/", minor)
}

func releaseNote(name string) string {
	return "https://github.com/istio/istio/blob/master/releasenotes/notes/" + name + ".yaml"
}
