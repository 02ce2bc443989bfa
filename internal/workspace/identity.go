package workspace

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"

	"verbot/internal/host/hostcmd"
	"verbot/proxy"
	"verbot/swap/source"
)

// minSecretLength is the length of the shortest password or identity, which 16 random bytes have in hex.
const minSecretLength = 32

// An identity is a secret from which a bare proxy derives its CA, password and placeholders. Its clients then keep working after a
// restart, and it needs no disk. With a nil identity, each start generates new ones.
type identity []byte

func readIdentity(path string) (identity, error) {
	secret, err := readSecret("--identity-file", path)
	return identity(secret), err
}

func readPassword(path string) (string, error) {
	const socksLimit = 255
	password, err := readSecret("--password-file", path)
	if len(password) > socksLimit {
		return "", fmt.Errorf("--password-file: %s has more than the %d bytes that SOCKS can carry", path, socksLimit)
	}
	return password, err
}

func readSecret(flag, path string) (string, error) {
	value, err := source.File{Path: path, Host: new(hostcmd.Runner)}.Read(context.Background())
	if err == nil && len(value.Secret.Reveal()) < minSecretLength {
		err = fmt.Errorf("%s has fewer than %d characters", path, minSecretLength)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w; make one with openssl rand -hex 32", flag, err)
	}
	return value.Secret.Reveal(), nil
}

// derive returns the secret for one purpose. Running clients depend on the result, so it has a version.
func (id identity) derive(purpose string) [sha256.Size]byte {
	mac := hmac.New(sha256.New, id)
	mac.Write([]byte("verbot identity v1: " + purpose))
	return [sha256.Size]byte(mac.Sum(nil))
}

func (id identity) newCA(workspace string) (*proxy.CA, error) {
	if id == nil {
		return proxy.NewCA(workspace)
	}
	scalar := id.derive("ca")
	scalar[0] &= 0x7f // which puts it below the order of the curve
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar[:])
	if err != nil {
		return nil, err
	}
	return proxy.NewCAWithKey(workspace, key)
}
