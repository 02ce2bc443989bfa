package oauth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"time"

	"verbot/swap"
)

// The keys of a record's Extra that hold the rest of a swap.TokenSet. A note's key has a prefix.
const (
	keyID         = "id_token"
	keyAPI        = "api_key"
	keyGranted    = "granted_scope"
	keyRefreshEnd = "refresh_expires"
	notePrefix    = "note:"
)

// RecordOf returns the record that holds some tokens.
func RecordOf(t swap.TokenSet) Record {
	extra := map[string]string{keyID: t.ID.Reveal(), keyAPI: t.Key.Reveal(), keyGranted: t.Scope}
	if !t.RefreshExpires.IsZero() {
		extra[keyRefreshEnd] = t.RefreshExpires.UTC().Format(time.RFC3339Nano)
	}
	for name, value := range t.Notes {
		extra[notePrefix+name] = value
	}
	maps.DeleteFunc(extra, func(_, value string) bool { return value == "" })
	return Record{t.Access, t.Refresh, t.Expires, extra}
}

// Tokens undoes RecordOf.
func (r Record) Tokens() swap.TokenSet {
	t := swap.TokenSet{
		Access: r.Access, Refresh: r.Refresh, ID: swap.NewSecret(r.Extra[keyID]), Key: swap.NewSecret(r.Extra[keyAPI]),
		Expires: r.Expires, Scope: r.Extra[keyGranted], Notes: map[string]string{},
	}
	t.RefreshExpires, _ = time.Parse(time.RFC3339Nano, r.Extra[keyRefreshEnd]) // it may be absent
	for key, value := range r.Extra {
		if name, ok := strings.CutPrefix(key, notePrefix); ok {
			t.Notes[name] = value
		}
	}
	return t
}

// TokenStore adapts the login to what an oauth credential needs.
func (l Login) TokenStore() swap.TokenStore { return tokenStore{l} }

type tokenStore struct{ login Login }

func (s tokenStore) Load(ctx context.Context) (swap.TokenSet, error) {
	r, err := s.login.Load(ctx)
	if err == nil && r.IsZero() {
		err = fmt.Errorf("the login is %w", swap.ErrAbsent)
	}
	return r.Tokens(), err
}

func (s tokenStore) Update(ctx context.Context, change func(*swap.TokenSet)) error {
	_, err := s.login.Update(ctx, func(_ context.Context, r *Record) error {
		t := r.Tokens()
		change(&t)
		*r = RecordOf(t)
		return nil
	})
	return err
}

func (s tokenStore) String() string { return s.login.lock }

// InFile returns a record that never goes into the keyring, and so is gone when the store's folder is.
func (s Store) InFile(name string) Login {
	return s.LoginIn(name, fileOnlyRecord{recordFile(s.path(name, ".json"))})
}

type fileOnlyRecord struct{ recordFile }

func (s fileOnlyRecord) Save(_ context.Context, r Record) error {
	return s.write(recordFileContent{Tokens: tokensOf(r)})
}

// Seeded returns a login that starts from the refresh token in a source. All who use that token share the tokens that follow from
// it. When the source has another token, a new login begins.
func (s Store) Seeded(tokenURL string, seed swap.Source) swap.TokenStore {
	return seededStore{s, tokenURL, seed}
}

type seededStore struct {
	store    Store
	tokenURL string
	seed     swap.Source
}

func (s seededStore) open(ctx context.Context) (tokenStore, error) {
	first, err := s.seed.Read(ctx)
	name := fmt.Sprintf("oauth+%.16x", sha256.Sum256([]byte(s.tokenURL+" "+first.Secret.Reveal())))
	return tokenStore{s.store.LoginIn(name, seededRecord{recordFile(s.store.path(name, ".json")), first.Secret})}, err
}

func (s seededStore) Load(ctx context.Context) (swap.TokenSet, error) {
	store, err := s.open(ctx)
	if err != nil {
		return swap.TokenSet{}, err
	}
	return store.Load(ctx)
}

func (s seededStore) Update(ctx context.Context, change func(*swap.TokenSet)) error {
	store, err := s.open(ctx)
	if err != nil {
		return err
	}
	return store.Update(ctx, change)
}

func (s seededStore) String() string { return s.seed.String() }

type seededRecord struct {
	recordFile
	first swap.Secret
}

func (s seededRecord) Load(ctx context.Context) (Record, error) {
	r, err := s.recordFile.Load(ctx)
	if err == nil && r.IsZero() {
		r.Refresh = s.first
	}
	return r, err
}
