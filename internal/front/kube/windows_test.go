package kube

import (
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/rmproxy/rmproxy/test/memnet"
)

func TestOnlyReadsPastTheirLimitGetANarrowWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		serve := func(window string) *http.Transport {
			return memnet.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if w.Header().Set("Window", window); r.URL.Path == "/broken" {
					panic(http.ErrAbortHandler)
				}
			})).Transport()
		}
		w := newWindows(&http.Transport{HTTP2: &http.HTTP2Config{}})
		w.wide, w.narrow = serve("wide"), serve("narrow")
		open := func(method, target, want string) (end func() error) {
			t.Helper()
			request, _ := http.NewRequestWithContext(t.Context(), method, "http://api.invalid"+target, nil)
			response, err := w.RoundTrip(request) //nolint:bodyclose // it is to stay open
			if err != nil && want == "" {
				return nil
			}
			if err != nil || response.Header.Get("Window") != want {
				t.Fatalf("%s %s got %v, %v, want a %s window", method, target, response, err, want)
			}
			return response.Body.Close
		}
		for _, target := range []string{"/pods?watch=true", "/pods"} {
			open("GET", "/broken"+target[len("/pods"):], "")
			for range maxWide - 1 {
				open("GET", target, "wide")
			}
			end := open("GET", target, "wide")
			open("GET", target, "narrow")
			_, _ = end(), end()
			open("GET", target, "wide")
			open("GET", target, "narrow")
		}
		open("GET", "/log?follow=true", "narrow")
		open("POST", "/pods", "wide")
	})
}
