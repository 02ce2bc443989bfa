package classifier

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/home"
	"verbot/internal/host/text"
	"verbot/internal/injection/classifier/tokenizer"
)

const (
	modelFile     = "model.onnx"
	tokenizerFile = "tokenizer.json"
	configFile    = "config.json"

	// maxWindow bounds a window's tokens, since attention takes memory by their square.
	maxWindow = 8192
)

// DefaultDir returns the folder of the model that verbot downloads.
func DefaultDir(dirs home.Dirs) string { return filepath.Join(dirs.State, "models", "injection") }

// locate finds a model's files in a folder or a repository, and returns them by their names. Those beside the
// model come first, since they were exported with it.
func locate(has func(path string) bool) (map[string]string, error) {
	places := []string{".", "onnx"}
	if !has(modelFile) {
		slices.Reverse(places)
	}
	found := map[string]string{}
	var missing []string
	for _, name := range []string{modelFile, tokenizerFile, configFile} {
		i := slices.IndexFunc(places, func(dir string) bool { return has(path.Join(dir, name)) })
		if i >= 0 {
			found[name] = path.Join(places[i], name)
		} else {
			missing = append(missing, name)
		}
	}
	if missing != nil {
		return nil, fmt.Errorf("has no %s, at its top or in onnx/", strings.Join(missing, " or "))
	}
	return found, nil
}

func locateIn(dir string) (map[string]string, error) {
	return locate(func(name string) bool {
		info, err := os.Stat(filepath.Join(dir, name))
		return err == nil && info.Mode().IsRegular() && info.Size() > 0
	})
}

// A modelFolder holds what was read from a model's files.
type modelFolder struct {
	dir, model     string
	tokenizer      *tokenizer.Tokenizer
	window         int // tokens of text, without the special ones around them
	labels, benign int
}

func readFolder(dir string) (*modelFolder, error) {
	const advice = "name a model's folder, or get one with verbot injection download"
	dir, err := filepath.Abs(dir)
	if err == nil {
		_, err = os.ReadDir(dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the model folder %s does not exist; %s", dir, advice)
	}
	if err != nil {
		return nil, fmt.Errorf("the model folder cannot be read: %w; %s", err, advice)
	}
	files, err := locateIn(dir)
	if err != nil {
		return nil, fmt.Errorf("the model folder %s %w; %s", dir, err, advice)
	}
	f := &modelFolder{dir: dir, model: filepath.Join(dir, files[modelFile])}
	if err := readText(filepath.Join(dir, files[tokenizerFile]), f.readTokenizer); err != nil {
		return nil, err
	}
	return f, readText(filepath.Join(dir, files[configFile]), f.readConfig)
}

func readText(path string, parse func([]byte) error) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	content, err := text.Decode(data)
	if strings.HasPrefix(content, "version https://git-lfs") {
		err = errors.New("it is a pointer of Git LFS; run git lfs pull")
	} else if err == nil {
		err = parse([]byte(content))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (f *modelFolder) readTokenizer(data []byte) (err error) {
	f.tokenizer, err = tokenizer.Parse(data)
	return err
}

var benignLabels = []string{"benign", "safe", "legit", "legitimate", "clean", "normal", "negative", "no_injection", "label_0"}

func (f *modelFolder) readConfig(data []byte) error {
	var config struct {
		Type      string         `json:"model_type"`
		Positions int            `json:"max_position_embeddings"`
		Labels    map[int]string `json:"id2label"`
	}
	if err := json.Unmarshal(data, &config); err != nil {
		return err
	}
	positions := cmp.Or(config.Positions, 512)
	if strings.Contains(config.Type, "roberta") {
		positions -= 2 // it counts them from 2
	}
	f.window = min(positions, maxWindow) - len(f.tokenizer.Before) - len(f.tokenizer.After)
	if f.window < 8 {
		return fmt.Errorf("max_position_embeddings is %d, which leaves no room for text", config.Positions)
	}
	if config.Labels == nil {
		config.Labels = map[int]string{0: "LABEL_0", 1: "LABEL_1"} // the default, which transformers does not save
	}
	f.labels = len(config.Labels)
	var benign []int
	for id := range f.labels {
		if slices.Contains(benignLabels, strings.ToLower(config.Labels[id])) {
			benign = append(benign, id)
		}
	}
	if f.labels < 2 || f.labels > 3 || len(benign) != 1 {
		return errors.New("id2label must have 2 or 3 labels, and just one for harmless text; name that one BENIGN")
	}
	f.benign = benign[0]
	return nil
}
