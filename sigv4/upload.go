package sigv4

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
)

// maxUploadHead bounds the fields before the file. S3 takes 20 KB.
const maxUploadHead = 256 << 10

// An Upload is the start of a form that uploads an object to S3, as a presigned POST does: its fields, up to the
// file. S3 ignores those that follow the file.
type Upload struct {
	// Filename is the file's name as it was sent.
	Filename string

	boundary   string
	fields     []field
	fileHeader textproto.MIMEHeader
	// size is the number of bytes before the file's content.
	size int
}

type field struct{ name, value string }

var errMalformedForm = errors.New("its form is malformed, or has no field named file in its first 256 KiB")

// ParseUpload reads the start of a multipart body. It accepts only what every server reads in the same way, and so
// does not use mime/multipart, which is lenient and cannot tell where the file starts.
func ParseUpload(h http.Header, start []byte) (*Upload, error) {
	contentType := strings.Join(h["Content-Type"], ",")
	kind, params, err := mime.ParseMediaType(contentType)
	if err != nil || kind != "multipart/form-data" || params["boundary"] == "" || strings.Contains(contentType, "boundary*") {
		return nil, errors.New("its Content-Type is not that of a form with one boundary")
	}
	if h["Content-Encoding"] != nil {
		return nil, errors.New("its form is compressed")
	}
	u := &Upload{boundary: params["boundary"]}
	text := string(start[:min(len(start), maxUploadHead)])
	delimiter := "--" + u.boundary + "\r\n"
	rest, ok := strings.CutPrefix(strings.TrimPrefix(text, "\r\n"), delimiter)
	for ok {
		var head, value string
		head, rest, ok = strings.Cut(rest, "\r\n\r\n")
		if !ok || strings.Contains(head, "--"+u.boundary) {
			break
		}
		header, disposition, err := parsePartHeader(head)
		if err != nil {
			return nil, err
		}
		if disposition["name"] == "file" {
			u.Filename, u.fileHeader, u.size = disposition["filename"], header, len(text)-len(rest)
			return u, nil
		}
		value, rest, ok = strings.Cut(rest, "\r\n"+delimiter)
		if !ok || strings.Contains(value, "--"+u.boundary) {
			break
		}
		if err := u.add(disposition["name"], value); err != nil {
			return nil, err
		}
	}
	return nil, errMalformedForm
}

func parsePartHeader(head string) (header textproto.MIMEHeader, disposition map[string]string, err error) {
	if strings.Count(head, "\n") != strings.Count(head, "\r\n") {
		return nil, nil, errMalformedForm
	}
	header, err = textproto.NewReader(bufio.NewReader(strings.NewReader(head + "\r\n\r\n"))).ReadMIMEHeader()
	if err != nil || len(header["Content-Disposition"]) != 1 {
		return nil, nil, errMalformedForm
	}
	value := header.Get("Content-Disposition")
	kind, disposition, err := mime.ParseMediaType(value)
	hasEncodedName := strings.Contains(strings.ReplaceAll(strings.ToLower(value), "filename*", ""), "name*")
	encoding := strings.ToLower(strings.Join(header["Content-Transfer-Encoding"], ","))
	if err != nil || kind != "form-data" || hasEncodedName || !slices.Contains([]string{"", "7bit", "8bit", "binary"}, encoding) {
		return nil, nil, errMalformedForm
	}
	return header, disposition, nil
}

func (u *Upload) add(name, value string) error {
	lower := strings.ToLower(name)
	switch {
	case !isPlainName(name), lower == "file":
		return errors.New("servers differ in how they read the name of a field of its form")
	case strings.HasPrefix(lower, "x-minio-"):
		return errors.New("its form is for the server's own API, and not for S3's") // one such field writes many keys
	case u.has(name) && !strings.HasPrefix(lower, "x-amz-meta-"):
		return errors.New("its form gives a field twice")
	}
	u.fields = append(u.fields, field{name, value})
	return nil
}

func isPlainName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' || r == '%' })
}

func (u *Upload) has(name string) bool {
	return slices.ContainsFunc(u.fields, func(f field) bool { return strings.EqualFold(f.name, name) })
}

// Field returns the value of a field, whose name may be in any letter case.
func (u *Upload) Field(name string) string {
	for _, f := range u.fields {
		if strings.EqualFold(f.name, name) {
			return f.value
		}
	}
	return ""
}

// FilenameVariable stands for the file's name in a form's key.
const FilenameVariable = "${filename}"

// Key returns the key that the form writes. Of a file's name that is a path, S3 takes the last part.
func (u *Upload) Key() (string, error) {
	key := u.Field("key")
	if strings.Contains(key, FilenameVariable) {
		name := u.Filename[strings.LastIndexByte(u.Filename, '/')+1:]
		disposition := strings.ToLower(u.fileHeader.Get("Content-Disposition"))
		if name == "" || strings.Contains(disposition, `\`) || strings.Contains(disposition, "filename*") {
			return "", errors.New("servers differ in how they read the name of its file, which is part of the key")
		}
		key = strings.ReplaceAll(key, FilenameVariable, name)
	}
	if key == "" {
		return "", errors.New("its form has no key before the file")
	}
	return key, nil
}

// head returns the form up to the file's content, with other fields.
func (u *Upload) head(fields []field) []byte {
	var b bytes.Buffer
	for _, f := range fields {
		fmt.Fprintf(&b, "--%s\r\nContent-Disposition: form-data; name=%q\r\n\r\n%s\r\n", u.boundary, f.name, f.value)
	}
	fmt.Fprintf(&b, "--%s\r\nContent-Disposition: %s\r\n", u.boundary, u.fileHeader.Get("Content-Disposition"))
	if kind := u.fileHeader.Get("Content-Type"); kind != "" {
		fmt.Fprintf(&b, "Content-Type: %s\r\n", kind)
	}
	return append(b.Bytes(), "\r\n"...)
}

// A fileReader streams what follows the head of an upload: the file, and the form's end. Fields after the file
// have not been judged, so spaces take their place, which keeps the length.
type fileReader struct {
	upload *Upload
	src    countingReader
	file   io.Reader
	passed int64 // bytes of the file
	end    io.Reader
}

func (r *fileReader) Read(p []byte) (int, error) {
	if r.file == nil {
		if err := r.open(); err != nil {
			return 0, err
		}
	}
	if r.end != nil {
		return r.end.Read(p)
	}
	n, err := r.file.Read(p)
	r.passed += int64(n)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	if _, err := io.Copy(io.Discard, &r.src); err != nil {
		return n, err
	}
	closing := strings.NewReader("\r\n--" + r.upload.boundary + "--\r\n")
	r.end = io.LimitReader(io.MultiReader(closing, spaces{}), r.src.count-int64(r.upload.size)-r.passed)
	return n, nil
}

func (r *fileReader) open() error {
	if _, err := io.CopyN(io.Discard, &r.src, int64(r.upload.size)); err != nil {
		return err
	}
	emptyHeader := strings.NewReader("--" + r.upload.boundary + "\r\n\r\n")
	part, err := multipart.NewReader(io.MultiReader(emptyHeader, bufio.NewReaderSize(&r.src, 64<<10)), r.upload.boundary).NextRawPart()
	if err == nil {
		r.file = part
	}
	return err
}

type countingReader struct {
	io.Reader
	count int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.count += int64(n)
	return n, err
}

type spaces struct{}

func (spaces) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = ' '
	}
	return len(p), nil
}
