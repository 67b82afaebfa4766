// Reconciler stands in for Flux in the lab. One run makes the cluster match a folder of HelmReleases and manifests,
// waits until that is ready, and prints each object that it had to create, change or delete.
//
// It is a module of its own because Flux's library needs newer dependencies than the plugin has.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() < 3 {
		log.Fatal("usage: reconciler FOLDER INVENTORY_FILE CHARTS_FOLDER...")
	}
	if err := reconcile(context.Background(), flag.Arg(0), flag.Arg(1), flag.Args()[2:]); err != nil {
		log.Fatal(err)
	}
}

func reconcile(ctx context.Context, folder, inventory string, charts []string) error {
	groups, err := render(ctx, folder, charts)
	if err != nil {
		return err
	}
	wanted, err := identities(groups)
	if err != nil {
		return err
	}
	// Only KUBECONFIG counts, so that a developer's own cluster is never reached by default.
	kubeconfig := &clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(os.Getenv("KUBECONFIG"))}
	if len(kubeconfig.Precedence) == 0 {
		return errors.New("KUBECONFIG is not set: set it to the lab's")
	}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(kubeconfig, nil).ClientConfig()
	if err != nil {
		return err
	}
	config.QPS = -1
	cluster, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	for _, g := range groups {
		if err := apply(ctx, cluster, g); err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
	}
	return prune(ctx, cluster, inventory, wanted)
}

func manager(cluster client.Client, owner ssa.Owner) *ssa.ResourceManager {
	poller := polling.NewStatusPoller(cluster, cluster.RESTMapper(), polling.Options{})
	m := ssa.NewResourceManager(cluster, poller, owner)
	m.SetConcurrency(4)
	return m
}

var patience = ssa.WaitOptions{Interval: 200 * time.Millisecond, Timeout: time.Minute}

func apply(ctx context.Context, cluster client.Client, g group) error {
	m := manager(cluster, g.owner)
	m.SetOwnerLabels(g.objects, g.name, g.namespace)
	if err := normalize.UnstructuredList(g.objects); err != nil {
		return err
	}
	options := ssa.DefaultApplyOptions()
	// istiod closes its validators once it runs. The charts leave caBundle out, so that needs no rule.
	options.DriftIgnoreRules = []jsondiff.IgnoreRule{{
		Paths:    []string{"/webhooks/0/failurePolicy"},
		Selector: &jsondiff.Selector{Kind: "ValidatingWebhookConfiguration"},
	}}
	if g.owner == kustomizeController {
		// Flux takes over, and so drops, the fields of any manager whose name starts like this.
		options.Cleanup.FieldManagers = []ssa.FieldManager{
			{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationApply},
			{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationUpdate},
		}
	}
	changes, err := m.ApplyAll(ctx, g.objects, options)
	if err != nil {
		return err
	}
	changes.Entries = slices.DeleteFunc(changes.Entries, func(entry ssa.ChangeSetEntry) bool {
		return entry.Action == ssa.UnchangedAction
	})
	if len(changes.Entries) == 0 {
		return nil
	}
	fmt.Println(changes)
	return m.WaitForSet(changes.ToObjMetadataSet(), patience)
}

// An identitySet holds objects with nothing but their kind and name.
type identitySet map[string]*unstructured.Unstructured

// identities refuses an object that two releases hold, as they would take it from each other for ever.
func identities(groups []group) (identitySet, error) {
	set := identitySet{}
	for _, g := range groups {
		for _, object := range g.objects {
			key := utils.FmtUnstructured(object)
			if set[key] != nil {
				return nil, fmt.Errorf("%s is in %s and in another source: remove it from one", key, g.name)
			}
			set[key] = &unstructured.Unstructured{}
			set[key].SetGroupVersionKind(object.GroupVersionKind())
			set[key].SetNamespace(object.GetNamespace())
			set[key].SetName(object.GetName())
		}
	}
	return set, nil
}

// prune deletes what the last run applied and this one did not, and saves the new inventory.
func prune(ctx context.Context, cluster client.Client, inventory string, wanted identitySet) error {
	var applied identitySet
	text, err := os.ReadFile(inventory)
	if err == nil {
		err = json.Unmarshal(text, &applied)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading the inventory: %w", err)
	}
	var stale []*unstructured.Unstructured
	for key, object := range applied {
		if wanted[key] == nil {
			stale = append(stale, object)
		}
	}
	if len(stale) > 0 {
		m := manager(cluster, kustomizeController)
		changes, err := m.DeleteAll(ctx, stale, ssa.DefaultDeleteOptions())
		if err != nil {
			return err
		}
		fmt.Println(changes)
		if err := m.WaitForTermination(stale, patience); err != nil {
			return err
		}
	}
	if text, err = json.Marshal(wanted); err != nil {
		return err
	}
	return os.WriteFile(inventory, text, 0o600)
}
