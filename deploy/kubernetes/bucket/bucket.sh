#!/bin/sh
# Mirror a Counterflow store through a bucket, with rclone. One folder pushes, and any number pull.
#
#   bucket.sh push       Make the bucket hold what the folder holds.
#   bucket.sh pull       Make the folder hold what the bucket holds.
#   bucket.sh prepare    Before writing to the folder: pull if it is new, and fail if it could not be pushed.
#   bucket.sh keep push  Push, or pull, every BUCKET_SECONDS until stopped.
#
# COUNTERFLOW_STORE is the folder. BUCKET is an rclone path, such as :s3:my-bucket/store.
#
# A file is the object files/PATH@SUM, which never changes. SUM is the SHA-256 of the file, or of its bundle's
# manifest. The object `index` lists those of one moment, and is replaced only once they have all arrived.
set -eu
export LC_ALL=C RCLONE_S3_NO_CHECK_BUCKET=true

: "${COUNTERFLOW_STORE:?must name the folder of the store}" "${BUCKET:?must be an rclone path}"
NAME='[A-Za-z0-9][A-Za-z0-9._-]*'
FILE='PROMOTED|origin\.json|ledger\.json|[0-9]+/[A-Za-z0-9_]+\.(json|safetensors)'
KEY="^(\.numbers/$NAME/[0-9]+(\.retired)?|$NAME/($FILE))@[0-9a-f]{64}\$"
# These lie in the store, so that files can be linked and renamed between them and it.
AGREED=.bucket/agreed         # The index that this folder last pushed or pulled.
OFFERED=.bucket/offered       # That of a push which may not have finished.
INSTALLING=.bucket/installing # Marks a pull that has begun to change the folder.
WORK=.bucket/work

fail() {
    echo "Error: $*" >&2
    exit 1
}

# Print the lines of the first file that the second lacks.
without() {
    awk 'FILENAME == ARGV[1] { known[$0]; next } !($0 in known)' "$2" "$1"
}

# Print the folder's keys. The journal, locks and unfinished bundles stay where they are.
list_folder() {
    set --
    for path in .numbers/*/[1-9]* */PROMOTED */origin.json */ledger.json */[1-9]*/manifest.json; do
        [ ! -f "$path" ] || set -- "$@" "$path"
    done
    [ $# = 0 ] || sha256sum -- "$@" | while read -r sum path; do
        case $path in
            */manifest.json) for file in "${path%/*}"/*; do echo "$file@$sum"; done ;;
            *) echo "$path@$sum" ;;
        esac
    done | sed -nE "\\#$KEY#p"
}

# Write the bucket's keys to $WORK/held. A bucket that has no index yet has none.
read_index() {
    rclone cat "$BUCKET/index" >"$WORK/index"
    [ ! -s "$WORK/index" ] || [ "$(grep -Ev "$KEY" "$WORK/index")" = end ] ||
        fail "$BUCKET/index is damaged, or is not Counterflow's. Nothing was changed."
    sed '$d' "$WORK/index" >"$WORK/held"
}

# A folder that missed a push would use a version's number again, and bring removed nodes back.
check_up_to_date() {
    [ ! -s "$WORK/held" ] || cmp -s "$WORK/held" "$AGREED" || cmp -s "$WORK/held" "$OFFERED" ||
        fail "$BUCKET holds a store that $COUNTERFLOW_STORE has not seen, so nothing may be pushed from" \
            "there. Pull into an empty folder, and publish in that."
}

# A version that lacks a file would reach the replicas broken, or delete the bucket's sound copy of that file.
check_whole() {
    for version in */[1-9]*; do
        case ${version#*/} in *[!0-9]*) continue ;; esac
        [ -d "$version" ] || continue
        listed=$(sed -n '/^  "files": {$/,/^  }/s/^    "\([^"]*\)".*/\1/p' "$version/manifest.json" 2>/dev/null)
        for file in manifest.json $listed; do
            [ -f "$version/$file" ] || { echo "$version/$file is missing. Restore or retire that version." >&2 && return 1; }
        done
    done
}

# Link the files that the bucket lacks, so that they outlast a retirement. Fail if the store changed meanwhile:
# the next try keeps these links, and so is quicker.
take_snapshot() {
    list_folder >"$WORK/keys"
    check_whole || return
    without "$WORK/keys" "$WORK/objects" >"$WORK/new"
    while read -r key; do
        folder=$WORK/outgoing/${key%/*}
        [ -d "$folder" ] || mkdir -p "$folder"
        [ -e "$WORK/outgoing/$key" ] || cp -lL "${key%@*}" "$WORK/outgoing/$key" || return
        case $key in
            [!.]*/*/*) [ -e "$folder/${key#*@}" ] || cp -lL "${key%/*}/manifest.json" "$folder/${key#*@}" || return ;;
        esac
    done <"$WORK/new"
    list_folder | cmp -s - "$WORK/keys"
}

# An object is never sent twice, so it must be right the first time. A bundle's manifest was linked as SUM.
check_snapshot() {
    while read -r key; do
        sum=$(sha256sum <"$WORK/outgoing/$key" | cut -c -64)
        [ "$sum" = "${key#*@}" ] || grep -qs "$sum" "$WORK/outgoing/${key%/*}/${key#*@}" ||
            fail "${key%@*} does not match its checksum, so nothing was pushed. Restore or retire that version."
    done <"$WORK/new"
}

push() {
    read_index
    check_up_to_date
    rclone lsf --recursive --files-only --fast-list "$BUCKET/files" >"$WORK/listing"
    sed -nE "\\#$KEY#p" "$WORK/listing" >"$WORK/objects"
    if [ -s "$WORK/held" ]; then
        cp "$WORK/held" "$AGREED"
    elif [ -s "$AGREED" ] || [ ! -e "$OFFERED" ]; then # Anything but a first push that was cut short.
        [ -z "$(without "$WORK/objects" "$AGREED")" ] ||
            fail "$BUCKET has lost its index. Push from the folder that filled it, or empty it."
    fi
    tries=0
    until take_snapshot 2>"$WORK/fault"; do
        [ $((tries += 1)) -lt 20 ] || fail "Nothing was pushed, since the store is incomplete or keeps changing. $(cat "$WORK/fault")"
    done
    if ! grep -q '^[^.]' "$WORK/keys"; then
        [ -s "$WORK/held" ] || return 0
        fail "$COUNTERFLOW_STORE is empty, and pushing it would empty the bucket. Pull, to restore it."
    fi
    check_snapshot
    cp "$WORK/keys" "$OFFERED"
    [ ! -s "$WORK/new" ] ||
        rclone copy --no-check-dest --files-from-raw "$WORK/new" "$WORK/outgoing" "$BUCKET/files"
    { cat "$WORK/keys" && echo end; } >"$WORK/index"
    rclone copyto --no-check-dest "$WORK/index" "$BUCKET/index"
    without "$WORK/objects" "$WORK/keys" >"$WORK/old"
    [ ! -s "$WORK/old" ] || rclone delete --files-from-raw "$WORK/old" "$BUCKET/files"
    mv "$OFFERED" "$AGREED"
    echo "Pushed $(wc -l <"$WORK/new") files, and deleted $(wc -l <"$WORK/old")."
}

# Fetch what the folder lacks. Fail if a later push has deleted some of it.
download() {
    without "$WORK/held" "$WORK/keys" >"$WORK/new"
    [ ! -s "$WORK/new" ] ||
        rclone copy --no-traverse --files-from-raw "$WORK/new" "$BUCKET/files" "$WORK/incoming" || exit
    while read -r key; do
        [ -f "$WORK/incoming/$key" ] || { missing=$key && return 1; }
    done <"$WORK/new"
}

# Move what is ready into place. A new name or version appears whole, and never before its ledger and promotion.
move_in() (
    if [ ! -d "$1" ]; then
        mv -f "$WORK/ready/$1" "$1"
        return
    fi
    for path in "$WORK/ready/$1"/ledger.json "$WORK/ready/$1"/PROMOTED "$WORK/ready/$1"/*; do
        [ ! -e "$path" ] || [ "${path##*/}" = manifest.json ] || move_in "$1/${path##*/}"
    done
    # Only `forget` rewrites a version. Its manifest goes last, since that says which files the folder has.
    [ ! -e "$WORK/ready/$1/manifest.json" ] || mv -f "$WORK/ready/$1/manifest.json" "$1"
)

install() {
    mkdir "$WORK/ready"
    while read -r key; do
        mkdir -p "$WORK/ready/${key%/*}"
        mv "$WORK/incoming/$key" "$WORK/ready/${key%@*}"
    done <"$WORK/new"
    for path in "$WORK/ready/.numbers" "$WORK/ready"/*; do
        [ ! -e "$path" ] || move_in "${path##*/}"
    done
    sed 's/@.*//' "$WORK/held" >"$WORK/paths"
    sed 's/@.*//' "$WORK/keys" | without - "$WORK/paths" >"$WORK/old"
    sed -n 's#/manifest\.json$##p' "$WORK/old" | while read -r version; do
        mv "$version" "$WORK/retired" && rm -rf "$WORK/retired"
    done
    xargs rm -f <"$WORK/old"
}

pull() {
    list_folder >"$WORK/keys"
    tries=0
    read_index
    until download; do
        [ $((tries += 1)) -lt 5 ] || fail "$BUCKET lacks files/$missing. Push again, to restore it."
        read_index
    done
    [ -s "$WORK/held" ] || return 0
    if ! cmp -s "$WORK/held" "$WORK/keys"; then
        [ -e "$INSTALLING" ] || ! grep -q '^[^.]' "$WORK/keys" || list_folder | cmp -s - "$AGREED" ||
            fail "$COUNTERFLOW_STORE has changes that were never pushed. Push them, or pull into an empty folder."
        touch "$INSTALLING"
        install
        echo "Pulled $(wc -l <"$WORK/new") files, and deleted $(wc -l <"$WORK/old")."
    fi
    cp "$WORK/held" "$AGREED"
    rm -f "$INSTALLING" "$OFFERED"
}

prepare() {
    if [ -e "$INSTALLING" ] || { [ ! -s "$AGREED" ] && [ ! -e "$OFFERED" ]; }; then
        pull
    else
        read_index
        check_up_to_date
    fi
}

push_if_changed() {
    if [ -e "$OFFERED" ] || ! list_folder | cmp -s - "$AGREED"; then push; fi
}

# Each round is a process of its own, so that a failure ends only that round. The last follows the signal to stop.
keep() {
    stopping=
    trap 'stopping=yes' TERM INT
    while [ -z "$stopping" ]; do
        sh "$0" "$1" || echo "That round failed, and will be tried again." >&2
        [ -n "$stopping" ] || { sleep "${BUCKET_SECONDS:-2}" & wait $! || true; }
    done
    [ "$1" = pull ] || sh "$0" "$1"
}

case $* in
    "keep pull") keep pull ;;
    "keep push") keep push_if_changed ;;
    pull | push | prepare | push_if_changed)
        mkdir -p "$COUNTERFLOW_STORE/.bucket"
        cd "$COUNTERFLOW_STORE"
        exec 9>.bucket/lock
        flock 9
        trap 'rm -rf "$WORK"' EXIT
        rm -rf "$WORK"
        mkdir "$WORK"
        touch "$AGREED"
        "$1"
        ;;
    *) fail "Usage: bucket.sh push | pull | prepare | keep push | keep pull" ;;
esac
