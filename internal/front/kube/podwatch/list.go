package podwatch

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
)

const (
	protobufMagic = "k8s\x00"
	// The fields of the envelope, and of any list inside it.
	envelopeBody, listMetadata, listItem protowire.Number = 2, 1, 2
	// maxItemBytes is client-go's limit on one event of a watch.
	maxItemBytes = 16 << 20
)

var errListSilent = front.OwnError(errors.New("the list went silent"))

// Each visits the pods, or the stand-ins of the Jobs, and returns the version of the list. It decodes
// one at a time as they arrive: client-go would hold a whole page three times over.
func (c Client) Each(ctx context.Context, scope Scope, pageSize int64, visit func(*corev1.Pod)) (version string, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(listTimeout, func() { cancel(errListSilent) })
	defer silence.Stop()
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		p := page{kind: c.Kind, visit: func(pod *corev1.Pod) {
			silence.Stop()
			visit(pod)
			silence.Reset(listTimeout)
		}}
		body, err := c.request(scope, options).Stream(ctx)
		if err == nil {
			err = p.read(bufio.NewReader(body))
			_ = body.Close()
		}
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if options.Continue = p.Continue; err != nil || p.Continue == "" {
			return p.ResourceVersion, err
		}
		silence.Reset(listTimeout)
	}
}

type page struct {
	metav1.ListMeta

	kind  Kind
	visit func(*corev1.Pod)
}

type message interface{ Unmarshal([]byte) error }

func (p *page) item(decode func(message) error) error {
	if p.kind == Job {
		var job batchv1.Job
		if err := decode(&job); err != nil {
			return err
		}
		p.visit(batch.StandIn(&job))
		return nil
	}
	var pod corev1.Pod
	if err := decode(&pod); err != nil {
		return err
	}
	p.visit(&pod)
	return nil
}

// read fails for a page that is cut short, whose missing pods would pass for deleted.
func (p *page) read(body *bufio.Reader) (err error) {
	if magic, _ := body.Peek(len(protobufMagic)); string(magic) == protobufMagic {
		_, _ = body.Discard(len(magic))
		err = p.readProtobuf(body)
	} else {
		err = p.readJSON(jsontext.NewDecoder(body))
	}
	if err != nil {
		return fmt.Errorf("reading a list of %s: %w", p.kind.Resource(), err)
	}
	return nil
}

func (p *page) readProtobuf(body *bufio.Reader) error {
	var buffer []byte
	noList := io.ErrUnexpectedEOF
	err := eachField(body, func(number protowire.Number, value *io.LimitedReader) error {
		if number != envelopeBody {
			return nil
		}
		noList = nil
		return eachField(bufio.NewReader(value), func(number protowire.Number, value *io.LimitedReader) error {
			if value.N > maxItemBytes {
				return fmt.Errorf("an item has %d bytes, over the limit of %d", value.N, maxItemBytes)
			}
			buffer = append(buffer[:0], make([]byte, value.N)...)
			switch _, err := io.ReadFull(value, buffer); {
			case err != nil:
				return err
			case number == listMetadata:
				return p.Unmarshal(buffer)
			case number == listItem:
				return p.item(func(into message) error { return into.Unmarshal(buffer) })
			}
			return nil
		})
	})
	return cmp.Or(err, noList)
}

// eachField reads a message whose fields all have a length, and skips what read leaves of each.
func eachField(r *bufio.Reader, read func(protowire.Number, *io.LimitedReader) error) error {
	for {
		tag, err := binary.ReadUvarint(r)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		number, wireType := protowire.DecodeTag(tag)
		size, err := binary.ReadUvarint(r)
		value := &io.LimitedReader{R: r, N: int64(size)}
		if err == nil && (wireType != protowire.BytesType || value.N < 0) {
			err = fmt.Errorf("field %d has no length", number)
		}
		if err == nil {
			err = read(number, value)
		}
		if err == nil {
			_, err = r.Discard(int(value.N))
		}
		if err != nil {
			return err
		}
	}
}

func (p *page) readJSON(decoder *jsontext.Decoder) error {
	return eachValue(decoder, '{', '}', func() error {
		switch name, err := decoder.ReadToken(); {
		case err != nil:
			return err
		case name.String() == "metadata":
			return json.UnmarshalDecode(decoder, &p.ListMeta)
		case name.String() == "items" && decoder.PeekKind() != 'n':
			return eachValue(decoder, '[', ']', func() error {
				return p.item(func(into message) error { return json.UnmarshalDecode(decoder, into) })
			})
		default:
			return decoder.SkipValue()
		}
	})
}

// eachValue reads an object or an array.
func eachValue(decoder *jsontext.Decoder, begin, end jsontext.Kind, read func() error) error {
	token, err := decoder.ReadToken()
	if err == nil && token.Kind() != begin {
		err = fmt.Errorf("want %v, not %v", begin, token.Kind())
	}
	for err == nil && decoder.PeekKind() != end {
		err = read()
	}
	if err == nil {
		_, err = decoder.ReadToken()
	}
	return err
}
