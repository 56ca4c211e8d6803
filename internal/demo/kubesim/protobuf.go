package kubesim

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

var enveloper = protobuf.NewSerializer(nil, nil)

// choosesProtobuf also sets the answer's type, if so.
func (c *Cluster) choosesProtobuf(w http.ResponseWriter, r *http.Request) bool {
	chosen := c.Protobuf && strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf)
	if chosen {
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	}
	return chosen
}

func envelope(object runtime.Object) []byte {
	var encoded bytes.Buffer
	utilruntime.Must(enveloper.Encode(object, &encoded))
	return encoded.Bytes()
}

// frame is one event of a watch, after its length.
func frame(kind watch.EventType, object runtime.Object) []byte {
	event, err := (&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: envelope(object)}}).Marshal()
	utilruntime.Must(err)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...)
}
