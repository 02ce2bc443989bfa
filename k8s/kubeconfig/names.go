package kubeconfig

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
)

// Names returns the contexts of the kubeconfig that kubectl would choose, and the current one.
func Names() (names []string, current string, err error) {
	files := clientcmd.NewDefaultClientConfigLoadingRules().Precedence
	for i := range files {
		files[i] = cmp.Or(files[i], os.DevNull)
	}
	config, err := readFiles(files)
	if err != nil {
		return nil, "", err
	} else if len(config.Contexts) == 0 {
		if hint, _ := slip(files); hint != "" {
			return nil, "", errors.New(hint)
		}
		return nil, "", ErrNone
	}
	return slices.Sorted(maps.Keys(config.Contexts)), config.CurrentContext, nil
}
