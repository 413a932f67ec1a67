# shellcheck shell=bash
# What test-image and test-package share: a clean Debian root, a clone, and the job they both run.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/bloomgate
debian_root=$cache/bookworm
server_pid=

say() { echo "== $*" >&2; }
fail() { echo "FAILED: $*" >&2 && exit 1; }

# expect WANTED COMMAND...
expect() {
  local got
  got=$("${@:2}") || fail "${*:2} exited with $?"
  [[ $got == "$1" ]] || fail "${*:2} printed '$got', not '$1'"
}

# start_test PROGRAM...: checks that they are there, and makes the folder $work for this run.
start_test() {
  ((EUID == 0)) || fail "debootstrap and chroot need root"
  local program
  for program in debootstrap git "$@"; do
    command -v "$program" >/dev/null || fail "$program is not installed"
  done
  work=$(mktemp -d)
  trap end_test EXIT
}

end_test() {
  local status=$?
  [[ -z $server_pid ]] || stop_server || true
  if ((status == 0)); then rm -rf --one-file-system "$work"; else say "Left behind: $work"; fi
}

# clone_head: the last commit, without the work tree's changes, in $work/source.
clone_head() {
  git clone -q --depth 1 "file://$checkout" "$work/source"
  say "Testing $(git -C "$work/source" log -1 --format='%h %s')"
}

# make_debian_root: a minimal Debian 12 in $debian_root, made once. Tests change only copies of it.
make_debian_root() (
  mkdir -p "$cache"
  exec 9>"$debian_root.lock"
  flock 9
  [[ ! -d $debian_root ]] || return 0
  # shellcheck disable=SC2016 # apt expands this, not the shell.
  mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' \
    'Origin: Debian' 'Codename: bookworm' | sed -n 1p)}
  [[ -n $mirror ]] || fail "apt knows no mirror of Debian 12: run apt-get update, or set DEBIAN_MIRROR"
  say "Making $debian_root"
  rm -rf --one-file-system "$debian_root.new"
  unshare --mount debootstrap --variant=minbase bookworm "$debian_root.new" "$mirror" >/dev/null
  rm -f "$debian_root.new"/var/cache/apt/archives/*.deb
  # The copies are thrown away, so dpkg need not sync them; nor have they terminals to give it.
  echo force-unsafe-io >"$debian_root.new/etc/dpkg/dpkg.cfg.d/testing"
  echo 'Dpkg::Use-Pty "false";' >"$debian_root.new/etc/apt/apt.conf.d/testing"
  mv "$debian_root.new" "$debian_root"
)

# The caller defines `serve`, which execs the server on a free loopback port, and `client`, which
# runs a bloomgate command against $url.
start_server() {
  : >"$work/server.log"
  serve >>"$work/server.log" 2>&1 &
  server_pid=$!
  local deadline=$((SECONDS + 60))
  while ((SECONDS < deadline)) && kill -0 "$server_pid" 2>/dev/null; do
    url=$(sed -n 's/.*listening on \(http:[^ "]*\).*/\1/p' "$work/server.log")
    if [[ -n $url ]] && client health >/dev/null 2>&1; then return; fi
    sleep 0.2
  done
  cat "$work/server.log" >&2
  fail "the server did not become ready"
}

# The server's own process, below whatever started it.
server_process() {
  local pid=$server_pid child
  while child=$(pgrep -o -P "$pid"); do pid=$child; done
  echo "$pid"
}

stop_server() {
  local started=$server_pid
  kill "$(server_process)"
  server_pid=
  wait "$started"
}

expect_unprivileged() {
  local uid
  uid=$(stat -c %u "/proc/$(server_process)")
  ((uid != 0)) || fail "the server runs as root"
}

# add_restart_check COMMAND...: the command runs while the server is stopped.
add_restart_check() {
  say "Add, restart and check"
  start_server
  expect_unprivileged
  client add visited https://example.com/a https://example.com/b
  stop_server || fail "the server exited with $? after SIGTERM"
  if client health >/dev/null 2>&1; then fail "a stopped server is called healthy"; fi
  "$@"
  start_server
  expect $'https://example.com/a\nhttps://example.com/b' \
    client check visited https://example.com/{a,b,c}
  stop_server || fail "the server exited with $? after SIGTERM"
}
