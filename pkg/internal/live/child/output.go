package child

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// ReportedVersion reads what one of Istio's programs prints for "version --output=json".
func ReportedVersion(output []byte) (release.Version, error) {
	var versions struct {
		Client struct {
			Version string `json:"version"`
		} `json:"clientVersion"`
	}
	if err := DecodeFrom(output, "{", &versions); err != nil {
		return release.Version{}, err
	}
	return release.Parse(versions.Client.Version)
}

// DecodeFrom decodes the JSON that begins a line with opening, skipping log lines around it.
func DecodeFrom[T any](output []byte, opening string, into *T) error {
	start := strings.Index("\n"+string(output), "\n"+opening)
	if start < 0 {
		return errors.New("no JSON in the output")
	}
	return json.NewDecoder(bytes.NewReader(output[start:])).Decode(into)
}
