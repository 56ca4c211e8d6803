// Package access words a SelfSubjectAccessReview, and reads its answer. The API's own types would add to the binary for two fields.
package access

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Path takes the question, as JSON.
const Path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"

// Question asks whether its sender has this right.
func Question(verb, group, resource, namespace string) []byte {
	attributes, _ := json.Marshal(map[string]string{"verb": verb, "group": group, "resource": resource, "namespace": namespace}) // strings always marshal
	return fmt.Appendf(nil, `{"spec":{"resourceAttributes":%s}}`, attributes)
}

// Allowed reads the answer. It is an error, and no denial, if the authorizer was down.
func Allowed(answer []byte) (bool, error) {
	var review struct {
		Status *struct {
			Allowed         bool   `json:"allowed"`
			EvaluationError string `json:"evaluationError"`
		} `json:"status"`
	}
	switch err := json.Unmarshal(answer, &review); {
	case err != nil:
		return false, err
	case review.Status == nil:
		return false, errors.New("its answer has no status")
	case !review.Status.Allowed && review.Status.EvaluationError != "":
		return false, errors.New(review.Status.EvaluationError)
	default:
		return review.Status.Allowed, nil
	}
}
