//go:build linux

package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A route is how a client reaches the origin by way of one contender.
type route struct {
	name    string
	process process
	// address is the origin's if there is a proxy, and else the contender's.
	address string
	proxy   *url.URL
	roots   *x509.CertPool
	token   string
}

// client has one connection at a time. The key exchange is fixed, so that all contenders do the same work.
func (r *route) client(keepAlive bool) *http.Client {
	return &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(r.proxy), DisableCompression: true, DisableKeepAlives: !keepAlive,
		TLSClientConfig: &tls.Config{RootCAs: r.roots, CurvePreferences: []tls.CurveID{tls.X25519}},
	}}
}

func (r *route) request(client *http.Client, name string, body io.Reader, want int64) error {
	req, err := http.NewRequest(http.MethodGet, "https://"+r.address+"/api/"+name, body)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+r.token)
	if body != nil {
		req.Method, req.ContentLength = http.MethodPut, bulkMiB<<20
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if got, err := io.Copy(io.Discard, resp.Body); err != nil || got != want || resp.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d with %d bytes, and %v", resp.StatusCode, got, err) //nolint:errorlint // it may be nil
	}
	return nil
}

// small has some workers fetch 1 KiB again and again, and returns how often they did.
func (r *route) small(workers int, keepAlive bool) func() (float64, error) {
	clients := make([]*http.Client, workers)
	for i := range clients {
		clients[i] = r.client(keepAlive)
	}
	return func() (float64, error) {
		var group errgroup.Group
		var done atomic.Int64
		end := time.Now().Add(*length)
		for _, client := range clients {
			group.Go(func() (err error) {
				for ; err == nil && time.Now().Before(end); done.Add(1) {
					err = r.request(client, "small", nil, 1024)
				}
				return err
			})
		}
		err := group.Wait()
		return float64(done.Load()), err
	}
}

// download and upload return the GiB that they have moved.
func (r *route) download() (float64, error) {
	return bulkMiB / 1024.0, r.request(r.client(false), "bulk", nil, bulkMiB<<20)
}

func (r *route) upload(o *origin) func() (float64, error) {
	return func() (float64, error) { return bulkMiB / 1024.0, r.request(r.client(false), "sink", o.bulk(), 0) }
}
