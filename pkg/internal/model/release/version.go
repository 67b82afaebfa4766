// Package release knows Istio's versions and the facts about each minor.
package release

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Version is an Istio or Kubernetes version. The zero value means that it is not known.
type Version struct {
	Major, Minor, Patch int
	// AnyPatch is set where only the minor was given; Patch is then 0.
	AnyPatch bool
	// Suffix is a vendor's or pre-release ending, with its separator. Comparisons ignore it.
	Suffix string
}

var versionPattern = regexp.MustCompile(
	`^[vV]?([1-9]\d{0,2})\.(\d{1,3})(?:\.(\d{1,4}))?([-+_][0-9A-Za-z][0-9A-Za-z.+_-]*)?$`)

// Parse reads 1.32, 1.32.0, v1.32.0 and 1.32.0-vendor.1.
func Parse(text string) (Version, error) {
	parts := versionPattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return Version{}, fmt.Errorf("%q is not a version; write it like 1.32.0", text)
	}
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // The pattern admits only short runs of digits, or none.
		return n
	}
	return Version{
		Major: number(parts[1]), Minor: number(parts[2]), Patch: number(parts[3]), AnyPatch: parts[3] == "",
		Suffix: parts[4],
	}, nil
}

// OfImage reads the version in an image's tag. It is zero for a bare digest or a tag such as "latest".
func OfImage(image string) Version {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	version, err := Parse(strings.TrimSuffix(strings.TrimSuffix(tag, "-distroless"), "-debug"))
	if err != nil {
		return Version{}
	}
	return version
}

// Known reports whether v holds a version.
func (v Version) Known() bool { return v.Major != 0 }

// String gives the version with its patch, or "unknown".
func (v Version) String() string {
	if !v.Known() {
		return "unknown"
	}
	return fmt.Sprintf("%d.%d.%d%s", v.Major, v.Minor, v.Patch, v.Suffix)
}

// AsGiven leaves out a patch that was not given.
func (v Version) AsGiven() string {
	if v.AnyPatch {
		return fmt.Sprintf("%d.%d", v.Major, v.Minor)
	}
	return v.String()
}

// Compare orders by major, minor and patch.
func (v Version) Compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Major, other.Major), cmp.Compare(v.Minor, other.Minor),
		cmp.Compare(v.Patch, other.Patch))
}

// atLeast reports whether v is 1.minor.patch or later.
func (v Version) atLeast(minor, patch int) bool {
	return v.Compare(Version{Major: 1, Minor: minor, Patch: patch}) >= 0
}

// Admits reports whether actual is the version that v asks for: 1.32 admits every 1.32.x.
func (v Version) Admits(actual Version) bool {
	return v.Major == actual.Major && v.Minor == actual.Minor && (v.AnyPatch || v.Patch == actual.Patch)
}

// Revision gives the default revision name for this version, such as 1-32-0.
func (v Version) Revision() string {
	return strings.ToLower(strings.Trim(strings.NewReplacer(".", "-", "+", "-", "_", "-").Replace(v.String()), "-"))
}
