package mesh

import "slices"

// Successor returns the one revision that is newer than the one named, or nil. Without a name, there must be just two.
func (m *Mesh) Successor(from string) *Revision {
	source := m.Revision(from)
	if from == "" && len(m.Revisions) == 2 {
		source = slices.MinFunc(m.Revisions, func(a, b *Revision) int { return a.Version.Compare(b.Version) })
	}
	if source == nil || !source.Version.Known() {
		return nil
	}
	newer := slices.DeleteFunc(slices.Clone(m.Revisions), func(r *Revision) bool {
		return r.Version.Compare(source.Version) <= 0 || r.Name == Default || r.Installer.VendorStep() != ""
	})
	if len(newer) != 1 {
		return nil
	}
	return newer[0]
}
