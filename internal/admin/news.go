package admin

import (
	"fmt"
	"strings"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// maxNamed keeps a gateway's notice to a line.
const maxNamed = 10

func newsNotice(news admission.News) Notice {
	var details []string
	if len(news.Nodes) > 0 {
		details = append(details, "Nodes: "+strings.Join(news.Nodes, ", ")+".")
	}
	if names := news.Workloads; len(names) > maxNamed {
		details = append(details, fmt.Sprintf("Those images fail here for %d workloads.", len(names)))
	} else if len(names) > 0 {
		details = append(details, "Those images fail here for: "+strings.Join(names, ", ")+".")
	}
	return Notice{
		Kind: "fleet-news", Title: "Several jobs of the fleet fail alike.", Detail: strings.Join(details, " "),
		Text: fmt.Sprintf("Failing nodes: %d. Failing sets of images: %d. No job is held for another's failures.", len(news.Nodes), len(news.Images)),
	}
}
