package kube

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"sync"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
	"github.com/rmproxy/rmproxy/proxy"
)

// A worker's pod has some hundred values. Without these limits a body of empty containers,
// or of YAML aliases, would decode to hundreds of times its size.
const (
	maxValues = 50_000
	maxDepth  = 100
	// maxYAMLBytes is lower than the limit for any body, since YAML must be parsed to be counted.
	maxYAMLBytes     = 256 << 10
	maxExpandedBytes = 3 << 20
	// maxMessageDepth is deeper than any message of a pod lies.
	maxMessageDepth = 16
	protobufMagic   = "k8s\x00"
)

var (
	errTooManyValues = fmt.Errorf("a pod is limited to %d values", maxValues)
	errTooDeep       = fmt.Errorf("a pod is limited to %d levels of nesting", maxDepth)
	errYAMLTooLarge  = fmt.Errorf("a pod in YAML is limited to %d bytes, and %d with its aliases expanded; send JSON", maxYAMLBytes, maxExpandedBytes)
)

// describingLarge has large bodies decoded in turn. One within these limits can still take 20 MiB.
var describingLarge sync.Mutex

const usualBodyBytes = 32 << 10

// checkBodyLimit says why a body is too costly to decode. Its syntax is the API server's to judge.
func checkBodyLimit(header http.Header, body []byte) error {
	var b bodySize
	switch mediaType, _ := mediaTypeOf(header); mediaType {
	case runtime.ContentTypeJSON:
		// A usual pod has too few bytes and brackets to be past either limit.
		if len(body) > maxValues || bytes.Count(body, []byte("{"))+bytes.Count(body, []byte("[")) > maxDepth {
			b.addJSON(body)
		}
	case runtime.ContentTypeProtobuf:
		b.addProtobuf(body[min(len(protobufMagic), len(body)):], 0)
	case runtime.ContentTypeYAML:
		if len(body) > maxYAMLBytes {
			return errYAMLTooLarge
		}
		var document yaml.Node
		if yaml.Unmarshal(body, &document) == nil {
			b.addYAML(&document, 0)
		}
	}
	return b.excess()
}

// pastBodyLimit refuses such a body, or lets it pass unread, as that of a Job or an apply always does.
func (f *Front) pastBodyLimit(t target, limit error) proxy.Create {
	return proxy.Create{Admit: f.admitUnread(t.namespace, func() *proxy.Answer {
		if t.kind == podwatch.Job || t.name != "" {
			return nil
		}
		return statusAnswer(http.StatusRequestEntityTooLarge, "rmproxy: "+limit.Error(), nil)
	})}
}

type bodySize struct{ values, depth, expanded int }

func (b *bodySize) excess() error {
	switch {
	case b.depth > maxDepth:
		return errTooDeep
	case b.values > maxValues:
		return errTooManyValues
	case b.expanded > maxExpandedBytes:
		return errYAMLTooLarge
	}
	return nil
}

func (b *bodySize) addJSON(text []byte) {
	for i, depth := 0, 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
			b.values, b.depth = b.values+1, max(b.depth, depth)
		case '}', ']':
			depth--
		case ',':
			b.values++
		}
	}
}

// addProtobuf has no schema, so it tries each string as a message. Text soon fails to be one.
func (b *bodySize) addProtobuf(message []byte, depth int) {
	for len(message) > 0 && depth < maxMessageDepth && b.excess() == nil {
		_, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return
		}
		if kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(message)
			content, _ := protowire.ConsumeBytes(message[tag:])
			b.values++
			b.addProtobuf(content, depth+1)
		}
		message = message[size:]
	}
}

func (b *bodySize) addYAML(node *yaml.Node, depth int) {
	node = cmp.Or(node.Alias, node)
	b.expanded += len(node.Value)
	if node.Kind != yaml.ScalarNode {
		b.depth = max(b.depth, depth)
	}
	if node.Kind == yaml.MappingNode {
		b.values -= len(node.Content) / 2 // keys are not values
	}
	b.values += len(node.Content)
	for i := 0; i < len(node.Content) && b.excess() == nil; i++ {
		b.addYAML(node.Content[i], depth+1)
	}
}
