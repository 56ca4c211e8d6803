package rest

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/proxy"
)

const (
	jsonType = "application/json"
	xmlType  = "application/xml"
)

type remoteException struct {
	XMLName       xml.Name `json:"-"             xml:"RemoteException"`
	Exception     string   `json:"exception"     xml:"exception"`
	Message       string   `json:"message"       xml:"message"`
	JavaClassName string   `json:"javaClassName" xml:"javaClassName"`
}

// jsonReply is an error of the cluster API, or any reply of the Services API to a change.
type jsonReply struct {
	RemoteException remoteException `json:"RemoteException,omitzero"`
	Diagnostics     string          `json:"diagnostics,omitempty"`
}

// A wording puts an error of the proxy's own in the shape that a client expects.
type wording func(status int, message string) *proxy.Answer

func wordingFor(route route, header http.Header) wording {
	if route.kind != submitApplication {
		return serviceStatus
	}
	offers := map[string]wording{jsonType: jsonException, xmlType: xmlException}
	best, bestQuality := jsonType, 0.0
	for choice := range strings.SplitSeq(strings.Join(header["Accept"], ","), ",") {
		mediaType, parameters, _ := mime.ParseMediaType(choice)
		quality, _ := strconv.ParseFloat(cmp.Or(parameters["q"], "1"), 64)
		if offers[mediaType] != nil && quality > bestQuality {
			best, bestQuality = mediaType, quality
		}
	}
	return offers[best]
}

func jsonException(status int, message string) *proxy.Answer {
	body, _ := json.Marshal(jsonReply{RemoteException: yarnException(message)}) // strings always marshal
	return newAnswer(status, jsonType, body)
}

func xmlException(status int, message string) *proxy.Answer {
	body, _ := xml.Marshal(yarnException(message))
	return newAnswer(status, xmlType, append([]byte(xml.Header), body...))
}

func serviceStatus(status int, message string) *proxy.Answer {
	body, _ := json.Marshal(jsonReply{Diagnostics: message})
	return newAnswer(status, jsonType, body)
}

func yarnException(message string) remoteException {
	return remoteException{
		Exception: "YarnException", Message: message, JavaClassName: "org.apache.hadoop.yarn.exceptions.YarnException",
	}
}

func newAnswer(status int, contentType string, body []byte) *proxy.Answer {
	return &proxy.Answer{Status: status, Header: http.Header{"Content-Type": {contentType}}, Body: body}
}

// messageOf is the server's own text in an answer of any of these shapes.
func messageOf(answer *proxy.Answer) string {
	var reply jsonReply
	if body := front.PlainBody(answer, front.UsualBodyBytes); json.Unmarshal(body, &reply) != nil {
		_ = decodeXML(body, &reply.RemoteException) // a gateway's errors are neither
	}
	return cmp.Or(reply.RemoteException.Message, reply.Diagnostics)
}
