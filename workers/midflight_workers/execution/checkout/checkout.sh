# The git commands that run on a checkout: `sh -c "$(cat checkout.sh)" sh STEP`.
#
# Each step is one process tree, since entering a sandbox costs more than most git commands do.
# It starts in the checkout, takes its input from variables, and leaves its output in $out.
#
# A snapshot is a commit. Its tree is the files. Its message lists HEAD and the branches, which
# are its parents after the first; that one is the snapshot before, or the base.

set -eu
export GIT_DIR="$PWD/.git" GIT_WORK_TREE="$PWD"
last_snapshot=refs/midflight/checkpoint

# Borrow from this worker's mirror, which may not be the one that the checkout was made from.
borrow() {
    mkdir -p .git/objects/info
    printf '%s\n' "$objects" >.git/objects/info/alternates
    if [ -s "$out/shallow" ]; then cat "$out/shallow" >.git/shallow; fi
    touch .git/packed-refs
    sed -e '/^[#^]/d' -e '\, refs/remotes/origin/,d' .git/packed-refs | cat - "$out/refs" >.git/refs.new
    mv .git/refs.new .git/packed-refs
}

create() {
    (unset GIT_DIR GIT_WORK_TREE && git init --quiet --template= --initial-branch="$branch")
    mkdir -p .git/hooks .git/info
    git config user.name "$user"
    git config user.email "$email"
    borrow
    if [ "$previous" = "$base" ]; then
        git update-ref "refs/heads/$branch" "$base"
    else
        for pack in "$out"/*.pack; do git index-pack --stdin --fix-thin <"$pack" >/dev/null; done
        restore_refs
    fi
    restore_files
    if [ -f .gitmodules ]; then echo submodules; fi
    if grep -qs 'filter=lfs' .gitattributes; then echo lfs; fi
}

restore_refs() {
    git update-ref $last_snapshot "$previous"
    git cat-file commit "$previous" | sed '1,/^$/d' | {
        read -r _ own
        read -r _ head
        while read -r commit name; do git update-ref --create-reflog "$name" "$commit"; done
        case $head in
        refs/*) git symbolic-ref HEAD "$head" ;;
        *) git update-ref --no-deref HEAD "$head" ;;
        esac
        # A fork takes over its source's branch under a name of its own.
        if [ "$own" != "$branch" ] && git show-ref --quiet --verify "refs/heads/$own"; then
            git branch -M "$own" "$branch"
        fi
    }
}

restore_files() {
    git read-tree --reset -u "$previous"
    if [ "$previous" != "$base" ]; then git reset --quiet; fi
}

# After `setup` has run again on restored files: keep only what it made that Git ignores.
undo_setup() {
    git add --all
    restore_files
}

# Prints nothing if all is as in $previous, and otherwise the new snapshot. Its diff is from $since.
snapshot() {
    # A copy keeps the program's own index as it is. Its time says which entries to distrust.
    export GIT_INDEX_FILE="$out/index"
    if [ -f .git/index ]; then cp -p .git/index "$GIT_INDEX_FILE"; fi
    # 1 means that some files could not be read; the rest are added.
    git add --all --ignore-errors 2>"$out/complaints" || [ $? = 1 ] || {
        cat "$out/complaints" >&2
        exit 1
    }
    tree=$(git write-tree)
    git diff-tree -r --diff-filter=AT "$base" "$tree" >"$out/new-files"
    awk -F '\t' '$1 ~ / 160000 / { print "error: " $2 " is a repository of its own" }' \
        "$out/new-files" >>"$out/complaints"
    head=$(git symbolic-ref --quiet HEAD || git rev-parse HEAD)
    tips=$(git for-each-ref --format='%(objectname) %(refname)' refs/heads refs/stash)
    state=$(printf '%s\n' "own $branch" "head $head" "$tips")
    if [ "$previous" = "$base" ]; then
        was=$(git rev-parse "$base^{tree}" && printf '%s\n' "own $branch" \
            "head refs/heads/$branch" "$base refs/heads/$branch")
    else
        was=$(git rev-list --max-count=1 --no-commit-header --format=%T%n%B "$previous")
    fi
    if [ "$was" = "$(printf '%s\n' "$tree" "$state")" ]; then return; fi

    parents="-p $previous"
    for word in $tips $head; do
        case $word in refs/*) ;; *) parents="$parents -p $word" ;; esac
    done
    new=$(printf '%s\n' "$state" | GIT_AUTHOR_NAME=midflight GIT_AUTHOR_EMAIL= \
        GIT_COMMITTER_NAME=midflight GIT_COMMITTER_EMAIL= git commit-tree $parents "$tree")
    # It keeps this snapshot, and so the one before, from the program's `git gc`.
    git update-ref $last_snapshot "$new"
    compare "$since" "$new" &
    printf '%s\n' "$new" "^$previous" "^$base" | pack --thin
    wait $!
    echo "$new"
}

# The objects for the revisions on standard input. A pack that is cut at $most_pack is too large.
pack() {
    { git pack-objects --quiet --revs --stdout --no-sparse --delta-base-offset "$@" &&
        : >"$out/packed"; } | head -c "$most_pack" >"$out/pack"
}

compare() {
    git diff-tree -r -z --find-renames --raw --numstat "$1" "$2" >"$out/files"
    git diff-tree --find-renames --patch --binary "$1" "$2" | head -c "$most_patch" >"$out/patch"
}

# The same patch with every file as binary, whose form is plain ASCII.
compare_as_binary() {
    echo '* -diff' >"$out/attributes"
    git -c core.attributesFile="$out/attributes" diff-tree --find-renames --patch --binary \
        "$1" "$2" | head -c "$most_patch" >"$out/binary-patch"
}

# Prints the commit to publish.
commit() {
    if [ -n "$(git ls-files --unmerged)" ]; then
        echo "Some files have unresolved conflicts." >&2
        exit 1
    fi
    git add --all
    if [ -f .git/MERGE_HEAD ] || ! git diff-index --quiet --cached HEAD --; then
        git commit --quiet --cleanup=whitespace --file=- >&2
    fi
    new=$(git rev-parse --verify HEAD)
    printf '%s\n' "$new" "^$base" | pack
    echo "$new"
}

"$@"
