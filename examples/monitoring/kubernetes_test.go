//go:build integration

package monitoring_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/millrace-go/millrace/router"
)

type scaledObject struct {
	Spec struct {
		ScaleTargetRef  struct{ Name string }
		MinReplicaCount int
		Triggers        []struct{ Metadata struct{ Query string } }
	}
}

// manifests returns the Deployment and the ScaledObject as JSON.
func manifests(t *testing.T) (documents [][]byte) {
	text, err := os.ReadFile("../../docs/kubernetes.yaml")
	require.NoError(t, err)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		converted, err := yaml.YAMLToJSONStrict([]byte(document))
		require.NoError(t, err)
		documents = append(documents, converted)
	}
	require.Len(t, documents, 2)
	return documents
}

// readManifests decodes the Deployment as the API server does, so an unknown field is an error.
func readManifests(t *testing.T) (deployment appsv1.Deployment, scaler scaledObject) {
	documents := manifests(t)
	unknown, err := strictjson.UnmarshalStrict(documents[0], &deployment)
	require.NoError(t, err)
	require.Empty(t, unknown)
	require.NoError(t, json.Unmarshal(documents[1], &scaler))
	return deployment, scaler
}

func TestManifestsFitEachOtherAndTheDefaults(t *testing.T) {
	t.Parallel()
	deployment, scaler := readManifests(t)
	require.Equal(t, appsv1.SchemeGroupVersion.WithKind("Deployment"), deployment.GroupVersionKind())
	require.Equal(t, deployment.Spec.Selector.MatchLabels, deployment.Spec.Template.Labels)
	require.Equal(t, deployment.Name, scaler.Spec.ScaleTargetRef.Name)
	require.Positive(t, scaler.Spec.MinReplicaCount)

	var defaults struct{ Drain string }
	require.NoError(t, yaml.Unmarshal([]byte(router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite"}}.String()), &defaults))
	drain, err := time.ParseDuration(defaults.Drain)
	require.NoError(t, err)
	require.Greater(t, float64(*deployment.Spec.Template.Spec.TerminationGracePeriodSeconds), drain.Seconds()+10, "closing takes time too")
}
