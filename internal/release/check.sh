#!/bin/sh
# Tries dist/ and the last commit as a new user would, outside the checkout. It installs nothing on this machine.
set -eu
project=$(cd "$(dirname "$0")/../.." && pwd)
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
GOCACHE=$(go env GOCACHE) GOENV=$(go env GOENV)
export CGO_ENABLED=0 GOFLAGS="${GOFLAGS:--trimpath}" GOCACHE GOENV
export XDG_CONFIG_HOME="$away/config" XDG_STATE_HOME="$away/state"
(cd "$project/dist" && sha256sum --quiet --check SHA256SUMS)
cd "$away"

# with_demo PROGRAM COMMAND... runs the command on the address of the program's demo.
with_demo() {
	rm -f address && mkfifo address
	"$1" demo --headless >address </dev/null &
	demo=$!
	shift
	status=0
	read -r addr <address && "$@" "$addr" || status=$?
	kill $demo
	wait $demo
	return $status
}
names_the_key() { "$1" report --duration 2s "$2" | grep 'HOT  product:1001'; }

echo "From the package:"
dpkg-deb --extract "$project"/dist/*_"$(go env GOARCH)".deb package
package/usr/bin/keyheat --version | grep "version v[0-9]"
zgrep -q 'hot keys' package/usr/share/man/man1/keyheat.1.gz
bash -n package/usr/share/bash-completion/completions/keyheat
with_demo package/usr/bin/keyheat names_the_key package/usr/bin/keyheat

echo "From go install:"
git clone --quiet "file://$project" clone
commit=$(git -C clone rev-parse --short=12 HEAD)
GOBIN=$away/bin go -C clone install .
rm -rf clone
bin/keyheat --version | grep "version v[0-9]"
with_demo bin/keyheat names_the_key bin/keyheat

echo "From another module:"
mkdir shop && cd shop
go mod init shop 2>/dev/null
cat >main.go <<'EOF'
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/keyheat/keyheat/client"
	"github.com/redis/go-redis/v9"
)

func main() {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: os.Args[1:]})
	heat, err := client.Attach(rdb, client.Options{App: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer heat.Close()
	size, err := rdb.StrLen(context.Background(), "product:1001").Result()
	if size == 0 {
		log.Fatal("product:1001 was not read: ", err)
	}
	fmt.Println("product:1001 has", size, "bytes")
}
EOF
# The module's path leads to this repository, and git may reach nothing else.
export GONOPROXY=github.com/keyheat GONOSUMDB=github.com/keyheat GIT_ALLOW_PROTOCOL=file
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$project.insteadOf" GIT_CONFIG_VALUE_0=https://github.com/keyheat/keyheat
cp "$project/go.sum" .
go get "github.com/keyheat/keyheat/client@$commit" 2>log || { cat log && exit 1; }
go build -mod=mod -o shop . 2>log || { cat log && exit 1; }
if go list -deps . | grep charm; then
	echo "the library brings terminal packages" && exit 1
fi
with_demo ../bin/keyheat ./shop
