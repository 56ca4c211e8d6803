package main

import "testing"

func TestEachBugCanStillBePlanted(t *testing.T) {
	for _, b := range bugs {
		if _, err := edited("../../..", []edit{b.edit}); err != nil {
			t.Errorf("%s: %v", b.story, err)
		}
	}
}
