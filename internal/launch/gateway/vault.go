package gateway

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/launch/objects"
	"github.com/rmproxy/rmproxy/internal/state"
)

const (
	stateKey = "state.json.gz"
	// takenKey changes with each pod that takes charge, so that a late write of the last one conflicts.
	takenKey = "rmproxy/taken-at"
	// A large state is saved less often than saveEvery, to spare etcd.
	saveEvery      = time.Second
	bytesPerSecond = 64 << 10
	maxStateBytes  = 128 << 20
)

// A vault keeps a copy of the state file in a Secret, which needs no storage class and is on no node.
type vault struct {
	client *rest.RESTClient
	name   objects.Name
	file   string
	// confirm fails unless this pod has the lease now.
	confirm func(context.Context) error
	log     *slog.Logger

	failure atomic.Pointer[string]

	saving sync.Mutex
	secret *corev1.Secret // as this pod last wrote it, or nil
	saved  [sha256.Size]byte
}

func (v *vault) path() string { return v.name.Path("/api/v1", "secrets") }

// load fills the file, unless the pod has resumed and so has a newer one. It tries until ctx ends.
func (v *vault) load(ctx context.Context, resumed bool) bool {
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := v.update(ctx, func(s *corev1.Secret) {
			metav1.SetMetaDataAnnotation(&s.ObjectMeta, takenKey, time.Now().UTC().Format(time.RFC3339Nano))
		})
		if _, noFile := os.Stat(v.file); err == nil && (!resumed || noFile != nil) {
			err = v.restore(v.secret.Data[stateKey])
		}
		v.note(err)
		return err == nil || apierrors.IsNotFound(err), nil
	}) == nil
}

func (v *vault) restore(packed []byte) error {
	contents, err := unpack(packed)
	if err != nil {
		contents = nil
		if len(packed) > 0 {
			v.log.Warn("the saved state is damaged: starting afresh", "secret", v.name.String(), "cause", err.Error())
		}
	}
	return state.Replace(v.file, contents)
}

// follow saves each change while ctx lasts. stop saves a last time.
func (v *vault) follow(ctx context.Context) (stop func()) {
	stopped := make(chan struct{})
	var following sync.WaitGroup
	following.Go(func() {
		for pause := saveEvery; ; {
			select {
			case <-time.After(pause):
			case <-stopped:
				return
			}
			size, err := v.save(ctx)
			pause = max(saveEvery, time.Duration(size)*time.Second/bytesPerSecond)
			if ctx.Err() == nil {
				v.note(err)
			}
		}
	})
	return func() {
		close(stopped)
		following.Wait()
		v.saving.Lock()
		v.saved = [sha256.Size]byte{} // the Secret may have been emptied since
		v.saving.Unlock()
		if _, err := v.save(ctx); err != nil && ctx.Err() == nil {
			v.log.Error("cannot save the state: the next pod goes on from an older one", "secret", v.name.String(), "cause", err.Error())
		}
	}
}

// Flush implements server.StateCopy.
func (v *vault) Flush(ctx context.Context) error {
	_, err := v.save(ctx)
	return err
}

func (v *vault) save(ctx context.Context) (size int, err error) {
	v.saving.Lock()
	defer v.saving.Unlock()
	contents, err := os.ReadFile(v.file)
	sum := sha256.Sum256(contents)
	if errors.Is(err, fs.ErrNotExist) || err == nil && sum == v.saved {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	packed, err := packWithin(corev1.MaxSecretSize, contents)
	if err == nil {
		err = v.update(ctx, func(s *corev1.Secret) { s.Data = map[string][]byte{stateKey: packed} })
	}
	if err == nil {
		v.saved = sum
	}
	return len(packed), err
}

// update writes a version that this pod wrote, or one that it read before it confirmed the lease.
// A successor takes the lease first and writes then, so its state is never overwritten.
func (v *vault) update(ctx context.Context, change func(*corev1.Secret)) (err error) {
	for range 2 {
		secret := v.secret
		if secret == nil {
			if secret, err = objects.Get[corev1.Secret](ctx, v.client, v.path()); err != nil {
				return err
			}
			if err := v.confirm(ctx); err != nil {
				return err
			}
		}
		change(secret)
		if v.secret, err = objects.Update(ctx, v.client, v.path(), secret); !apierrors.IsConflict(err) {
			break
		}
	}
	return err
}

func (v *vault) note(err error) {
	fault := ""
	if err != nil {
		fault = fmt.Sprintf("the Secret %s: %v", v.name, err)
	}
	if before := v.failure.Swap(&fault); fault != "" && (before == nil || *before == "") {
		v.log.Warn("cannot keep the state for the next pod: trying again", "cause", fault)
	}
}

// Fault implements server.StateCopy. Call it after load.
func (v *vault) Fault() string { return *v.failure.Load() }

// packWithin leaves out what matters least until the state fits: the workers that are being
// followed, and then the workloads that are neither held nor in debt to a budget.
func packWithin(limit int, contents []byte) ([]byte, error) {
	packed := pack(contents)
	if len(packed) <= limit {
		return packed, nil
	}
	var members map[string]json.RawMessage
	var workloads []admission.Snapshot
	if err := json.Unmarshal(contents, &members); err != nil {
		return packed, err
	}
	if err := json.Unmarshal(members["workloads"], &workloads); err != nil {
		return packed, err
	}
	for i := range workloads {
		workloads[i].Starts = nil
	}
	sound := func(w admission.Snapshot) bool {
		b := w.Breaker
		return b.State == breaker.Closed && !b.Paused && (b.Budget == 0 || b.Spent == 0)
	}
	for _, kept := range [][]admission.Snapshot{workloads, slices.DeleteFunc(slices.Clone(workloads), sound)} {
		var listErr, err error
		members["workloads"], listErr = json.Marshal(kept)
		contents, err = json.Marshal(members)
		if packed = pack(contents); len(packed) <= limit {
			return packed, errors.Join(listErr, err)
		}
	}
	return packed, fmt.Errorf("the state takes %d KiB, and a Secret holds %d", len(packed)>>10, limit>>10)
}

func pack(contents []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(contents) // a buffer cannot fail
	_ = w.Close()
	return packed.Bytes()
}

func unpack(packed []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r, maxStateBytes))
}
