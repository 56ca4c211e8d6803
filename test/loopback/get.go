package loopback

import (
	"context"
	"io"
	"net/http"
	"testing"
	"time"
)

// A compressor would show in the heap that a scrape of the proxy reports.
var client = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableCompression: true}}

// Get returns a test server's answer, or 0 and the error's text if there is none.
func Get(tb testing.TB, url string) (code int, body []byte) {
	tb.Helper()
	return Call(tb, http.MethodGet, url)
}

// Call is Get for any method. It sends no body.
func Call(tb testing.TB, method, url string) (code int, body []byte) {
	tb.Helper()
	request, err := http.NewRequestWithContext(context.WithoutCancel(tb.Context()), method, url, nil) // a clean-up may call
	if err != nil {
		tb.Fatal(err)
	}
	response, err := client.Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	if err != nil {
		return 0, []byte(err.Error())
	}
	return response.StatusCode, body
}
