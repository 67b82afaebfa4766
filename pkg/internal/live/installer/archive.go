package installer

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
)

// fileIn returns the one file of that name from a zip or tar.gz archive. No path in the archive is ever written to.
func fileIn(archive []byte, name string) ([]byte, error) {
	open := openInTar
	if bytes.HasPrefix(archive, []byte("PK")) {
		open = openInZip
	}
	file, err := open(archive, name)
	if err != nil {
		return nil, fmt.Errorf("cannot find %s in it: %w", name, err)
	}
	program, err := io.ReadAll(io.LimitReader(file, maxProgram+1))
	if err == nil && len(program) > maxProgram {
		err = errors.New("it unpacks to far too much")
	}
	return program, err
}

func openInZip(archive []byte, name string) (io.Reader, error) {
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return nil, err
	}
	return files.Open(name)
}

func openInTar(archive []byte, name string) (io.Reader, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeReg && path.Clean(header.Name) == name {
			return files, nil
		}
	}
}
