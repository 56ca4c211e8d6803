package rest

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"strings"
)

var applicationID = regexp.MustCompile(`application_\d{1,19}_\d{1,10}`)

// submission is the part of an application-submission-context that the proxy reads.
type submission struct {
	ID   string `json:"application-id"   xml:"application-id"`
	Name string `json:"application-name" xml:"application-name"`
}

// submissionDemand takes what it can from a body. To refuse a bad one is the server's job.
func submissionDemand(contentType string, body []byte) demand {
	var s submission
	decode := decodeJSON[submission]
	if strings.Contains(strings.ToLower(contentType), "xml") {
		decode = decodeXML[submission]
	}
	_ = decode(body, &s)
	d := demand{name: s.Name}
	if applicationID.FindString(s.ID) == s.ID {
		d.id = s.ID
	}
	return d
}

// No real body comes near these limits. Without them, a body of empty items or open
// elements would take many times its size in memory.
const (
	maxListItems = 10_000
	maxXMLDepth  = 100
)

var errTooComplex = errors.New("too many items, or nested too deeply")

// decodeJSON ignores what follows the first value, as the server does.
func decodeJSON[T any](body []byte, into *T) error {
	return json.NewDecoder(bytes.NewReader(body)).Decode(into)
}

func decodeXML[T any](body []byte, into *T) error {
	decoder := xml.NewDecoder(bytes.NewReader(body))
	// Whatever encoding is declared, the names that matter are ASCII.
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	return xml.NewTokenDecoder(&shallowXML{from: decoder}).Decode(into)
}

type shallowXML struct {
	from  *xml.Decoder
	depth int
}

func (s *shallowXML) Token() (xml.Token, error) {
	token, err := s.from.RawToken()
	switch token.(type) {
	case xml.StartElement:
		if s.depth++; s.depth > maxXMLDepth {
			return nil, errTooComplex
		}
	case xml.EndElement:
		s.depth--
	}
	return token, err
}

func decodeList[T any](data []byte, into *[]T) error {
	var items []struct{}
	if err := json.Unmarshal(data, &items); err != nil {
		return err
	}
	if len(items) > maxListItems {
		return errTooComplex
	}
	return json.Unmarshal(data, into)
}
