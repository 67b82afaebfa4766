// Package journal keeps the record of an upgrade in the cluster, and the lock that guards it.
package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// Name is that of the ConfigMap, the Secret and the Lease.
const Name = "meshupgrade-journal"

// errChanged means that the journal is no longer the one that was loaded.
var errChanged = errors.New("someone else changed the upgrade's journal meanwhile; " +
	"look at kubectl meshupgrade status, then run the command again")

var (
	createOptions = metav1.CreateOptions{FieldManager: kube.FieldManager}
	updateOptions = metav1.UpdateOptions{FieldManager: kube.FieldManager}
)

// Journal is the stored record of an upgrade. It is for one goroutine at a time.
type Journal struct {
	// Record is nil where no upgrade has been recorded.
	Record *record.Record

	kube      kubernetes.Interface
	namespace string
	// header is the ConfigMap's as last seen, and has no resourceVersion before there is one.
	header metav1.ObjectMeta
	// own is the content last seen, and all that was sent since and may have landed unanswered.
	own []entries
}

// Load reads the journal in Istio's namespace.
func Load(ctx context.Context, kube kubernetes.Interface, namespace string) (*Journal, error) {
	j := &Journal{kube: kube, namespace: namespace, header: newHeader(namespace)}
	stored, err := kube.CoreV1().ConfigMaps(namespace).Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return j, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the upgrade's journal: %w", err)
	}
	j.saw(stored)
	j.Record, err = decode[record.Record](recordKey, entriesOf(stored))
	if err == nil {
		err = j.Record.Check()
	}
	if err != nil {
		return nil, j.refuse("ConfigMap", err)
	}
	return j, nil
}

// Save stores Record, or returns errChanged if someone else has stored another since Load.
func (j *Journal) Save(ctx context.Context) error {
	content, err := encode(recordKey, j.Record)
	if err == nil {
		j.own = append(j.own, content)
		err = retry.OnError(retry.DefaultRetry, lostRace, func() error { return j.swap(ctx, content) })
	}
	if err != nil && !errors.Is(err, errChanged) {
		return fmt.Errorf("saving the upgrade's journal: %w", err)
	}
	return err
}

func (j *Journal) swap(ctx context.Context, content entries) error {
	configMaps := j.kube.CoreV1().ConfigMaps(j.namespace)
	wanted, exists := configMapOf(j.header, content), j.header.ResourceVersion != ""
	var stored *corev1.ConfigMap
	var err error
	if exists {
		stored, err = configMaps.Update(ctx, wanted, updateOptions)
	} else {
		stored, err = configMaps.Create(ctx, wanted, createOptions)
	}
	switch {
	case err == nil:
		j.saw(stored)
		return nil
	case exists && apierrors.IsNotFound(err):
		// It was deleted under the lock, and this run holds the only copy of the way back.
		j.header = newHeader(j.namespace)
		return j.swap(ctx, content)
	case !lostRace(err):
		return err
	}

	live, readErr := configMaps.Get(ctx, Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(readErr):
		j.header = newHeader(j.namespace)
		return err
	case readErr != nil:
		return readErr
	case !slices.ContainsFunc(j.own, entriesOf(live).equal):
		return errChanged
	case entriesOf(live).equal(content):
		j.saw(live)
		return nil
	}
	j.header = live.ObjectMeta
	return err
}

func (j *Journal) saw(stored *corev1.ConfigMap) {
	j.header, j.own = stored.ObjectMeta, []entries{entriesOf(stored)}
}

// Private reads the part of the record that can hold credentials. It is empty if none was saved.
func (j *Journal) Private(ctx context.Context) (*record.Private, error) {
	secret, err := j.kube.CoreV1().Secrets(j.namespace).Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &record.Private{}, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the upgrade's journal: %w", err)
	}
	private, err := decode[record.Private](privateKey, secret.Data)
	if err != nil {
		if !errors.Is(err, errNewer) {
			err = errors.New("its content cannot be decoded") // A decoder's message can quote the content.
		}
		return nil, j.refuse("Secret", err)
	}
	return private, nil
}

// SavePrivate replaces the part of the record that can hold credentials.
func (j *Journal) SavePrivate(ctx context.Context, private *record.Private) error {
	content, err := encode(privateKey, private)
	if err == nil {
		secrets, secret := j.kube.CoreV1().Secrets(j.namespace),
			&corev1.Secret{ObjectMeta: newHeader(j.namespace), Data: content}
		err = retry.OnError(retry.DefaultRetry, lostRace, func() error {
			_, err := secrets.Update(ctx, secret, updateOptions)
			if apierrors.IsNotFound(err) {
				_, err = secrets.Create(ctx, secret, createOptions)
			}
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("saving Secret %s/%s: %w", j.namespace, Name, err)
	}
	return nil
}

// DeletePrivate removes the part of the record that can hold credentials, if it is there.
func (j *Journal) DeletePrivate(ctx context.Context) error {
	err := j.kube.CoreV1().Secrets(j.namespace).Delete(ctx, Name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting Secret %s/%s: %w", j.namespace, Name, err)
	}
	return nil
}

func (j *Journal) refuse(kind string, err error) error {
	object := fmt.Sprintf("the upgrade's journal, %s %s/%s,", kind, j.namespace, Name)
	if errors.Is(err, errNewer) {
		return fmt.Errorf("%s cannot be used: %w; upgrade the plugin and run the command again", object, err)
	}
	return fmt.Errorf("%s is damaged: %w; restore it from a backup, or go on from what the mesh's own objects tell: "+
		"kubectl delete %s %s -n %s", object, err, strings.ToLower(kind), Name, j.namespace)
}

func newHeader(namespace string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: Name, Namespace: namespace, Labels: map[string]string{"app.kubernetes.io/managed-by": kube.FieldManager},
	}
}

func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

func (e entries) equal(other entries) bool { return maps.EqualFunc(e, other, bytes.Equal) }

func entriesOf(stored *corev1.ConfigMap) entries {
	content := entries{}
	maps.Copy(content, stored.BinaryData)
	for key, text := range stored.Data {
		content[key] = []byte(text)
	}
	return content
}

func configMapOf(header metav1.ObjectMeta, content entries) *corev1.ConfigMap {
	stored := &corev1.ConfigMap{ObjectMeta: header, Data: map[string]string{}, BinaryData: map[string][]byte{}}
	for key, value := range content {
		if strings.HasSuffix(key, packedSuffix) {
			stored.BinaryData[key] = value
		} else {
			stored.Data[key] = string(value)
		}
	}
	return stored
}
