package clusters

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
)

// Fingerprints returns one for each certificate of a bundle.
func Fingerprints(bundle []byte) (prints []string) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		sum := sha256.Sum256(block.Bytes)
		prints = append(prints, hex.EncodeToString(sum[:]))
	}
	return prints
}
