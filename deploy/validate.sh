#!/usr/bin/env bash
# Checks the Compose files, and applies the Kubernetes manifests to a throwaway API server on loopback.
# It runs no container and touches no cluster of yours. It needs openssl, python3 and these on PATH:
#   micromamba create -n kube -c conda-forge docker-compose etcd kubernetes-server kubernetes-client
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'for pid in $(jobs -pr); do kill -KILL "$pid"; done; wait 2>/dev/null; rm -rf "$work"' EXIT

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

free_port() {
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

start_api_server() {
    local store="http://127.0.0.1:$(free_port)" peer="http://127.0.0.1:$(free_port)" port=$(free_port)
    local token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >"$work/tokens.csv"
    openssl genrsa -out "$work/accounts.key" 2048 2>/dev/null
    etcd --data-dir "$work/etcd" --listen-client-urls "$store" --advertise-client-urls "$store" \
        --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer" \
        >"$work/etcd.log" 2>&1 &
    kube-apiserver --etcd-servers "$store" --bind-address 127.0.0.1 --secure-port "$port" \
        --advertise-address 127.0.0.1 --endpoint-reconciler-type none --cert-dir "$work/certs" \
        --token-auth-file "$work/tokens.csv" --authorization-mode RBAC --service-cluster-ip-range 10.0.0.0/24 \
        --service-account-issuer validation --service-account-key-file "$work/accounts.key" \
        --service-account-signing-key-file "$work/accounts.key" >"$work/api.log" 2>&1 &
    kube=(kubectl --kubeconfig /dev/null --cache-dir "$work/cache" --server "https://127.0.0.1:$port"
        --certificate-authority "$work/certs/apiserver.crt" --token "$token" --warnings-as-errors)
    for _ in {1..90}; do
        "${kube[@]}" get --raw /readyz &>/dev/null && return
        sleep 1
    done
    tail "$work/etcd.log" "$work/api.log" >&2
    fail "the API server did not start"
}

# Applying the base with one edit must fail with the given words, or the checks above prove nothing.
refused() {
    local said
    said=$(sed "$1" "$work/base.yaml" | "${kube[@]}" apply -n control --dry-run=server -f - 2>&1) &&
        fail "the edit $1 was accepted"
    [[ $said == *"$2"* ]] || fail "the edit $1 was refused for another reason: $said"
}

docker-compose -f docker-compose.yml config --quiet
docker-compose -f docker-compose.yml -f docker-compose.gpu.yml config --quiet
echo "Compose: valid, with and without the GPU override"

start_api_server
for namespace in base gpu bucket control; do
    "${kube[@]}" create namespace "$namespace"
    "${kube[@]}" label namespace "$namespace" pod-security.kubernetes.io/{enforce,warn}=restricted
done >/dev/null
for overlay in base gpu bucket; do
    "${kube[@]}" kustomize "deploy/kubernetes/$overlay" >"$work/$overlay.yaml"
    "${kube[@]}" apply -n "$overlay" --validate=strict -f "$work/$overlay.yaml"
done
applied() { "${kube[@]}" get -n gpu "$1" -o jsonpath="$2"; }
for namespace in base gpu bucket; do
    [[ -z $("${kube[@]}" get -n "$namespace" jobs -o name) ]] || fail "applying $namespace starts a job"
    "${kube[@]}" create -n "$namespace" job trial --from=cronjob/counterflow-publish
    sed 's/counterflow:0/counterflow:next-0/' "$work/$namespace.yaml" | "${kube[@]}" apply -n "$namespace" -f - >/dev/null ||
        fail "$namespace cannot be applied again with another image"
done
for other in job/trial deployment/counterflow-writer; do
    [[ $(applied "$other" '{.spec.template.spec}') != *nvidia* ]] || fail "$other waits for a GPU"
done
[[ $(applied deployment/counterflow '{.spec.strategy.rollingUpdate.maxSurge}') == 0 ]] || fail "a rollout needs a spare GPU"
refused 's/readinessProbe:/readynessProbe:/' 'unknown field'
refused 's/runAsNonRoot: true/runAsNonRoot: false/' 'violate PodSecurity'
echo "Kubernetes: $(kube-apiserver --version) accepts base, gpu and bucket under the restricted Pod Security Standard"
