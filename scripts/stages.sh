# SPDX-License-Identifier: MIT
# The stages of scripts/test, which sets $build, $logs, $stage, $is_whole_guest and
# $pytest_arguments for them.
# shellcheck shell=bash disable=SC2154

newest_rdma_core=65
cores=$(nproc)
workers=$((cores + 2)) # of pytest, whose tests spend half their time waiting
python=/usr/bin/python3 # the distribution's, for which its pyverbs is built
skipped_status=77
# Each test gets a line with its number, from which scripts/test tells how far a stage is.
pytest=("$python" -m pytest -c tests/pytest.ini -v --tb=short -o console_output_style=count)

# sources FIND_TEST...: the project's own files that match.
sources() {
	find . \( -path ./build -o -path ./build-aux -o -name '.?*' ! -name .ci \) -prune -o \
		-type f \( "$@" \) -printf '%P\n' | sort
}

# A stage with several tests reports them here; any other counts as one test.
report_counts() { # passed, failed, skipped
	echo "$*" >"$logs/$stage.counts"
}

# Counts the tests of all the stage's runs of pytest so far.
report_junit() {
	local reports
	mapfile -t reports < <(find "$logs" -path "$logs/${stage}[./]*xml" -size +0)
	report_counts "$("$python" scripts/count-junit.py "${reports[@]}")"
}

run_pytest() { # arguments...
	local status=0
	"${pytest[@]}" --junitxml "$logs/$stage.xml" "$@" || status=$?
	report_junit
	return "$status"
}

# One boot, with the build installed, for those of the tests that can run on Soft-RoCE.
run_pytest_in_guest() { # arguments...
	local status=0 listing tests
	# Choosing the tests here saves the slow guest from importing and compiling the rest.
	listing=$(RDMAD_BUILD_DIR=$build "$python" -m pytest -c tests/pytest.ini -q --collect-only \
		--backend soft-roce "$@") || { echo "$listing"; return 1; }
	mapfile -t tests < <(sed -n 's|^\(.*\.py::.*\)|tests/\1|p' <<<"$listing")

	tests/vm/run --prepare || status=$?
	[ "$status" != "$skipped_status" ] || report_counts 0 0 ${#tests[@]}
	[ "$status" = 0 ] || return "$status"

	tests/vm/run --systemd --install "$build/root" --results "$logs/$stage" --timeout 7200 \
		env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 RDMAD_BUILD_DIR="$build" RDMAD_SERVERS="$servers" \
		RDMAD_TEST_FD_STORE="${RDMAD_TEST_FD_STORE:-}" \
		"${pytest[@]}" --junitxml /results/pytest.xml "${tests[@]}" || status=$?
	report_junit
	return "$status"
}

stage_check() {
	local status=0 passed=0 failed=0 skipped=0 result total bad
	find "$build" -name '*.trs' -delete
	make -s -C "$build" -j"$cores" check VERBOSE=1 || status=$?
	while read -r result; do
		read -r total bad < <(awk -F '[:,]' '/^[0-9]+%: Checks:/ { n += $3; bad += $5 + $7 }
			END { print n ? n : 1, bad + 0 }' "${result%.trs}.log")
		case $(sed -n 's/^:global-test-result: //p' "$result") in
		PASS) ((passed += total)) ;;
		SKIP) ((skipped += total)) ;;
		*) ((bad = bad ? bad : 1, failed += bad, passed += total - bad)) ;;
		esac
	done < <(find "$build" -name '*.trs')
	report_counts "$passed" "$failed" "$skipped"
	return "$status"
}

stage_pytest() {
	run_pytest -n "$workers" --dist loadfile "${pytest_arguments[@]:-tests}"
}

stage_fuzz() {
	make -s -C "$build" -j"$cores" fuzzers && run_pytest tests/fuzz
}

stage_tsan() {
	local folder=$top/build/tsan fixed_addresses=(setarch -R)
	configure_in tsan --enable-werror --enable-sanitizers=thread CFLAGS="-O0 -g" &&
		make -s -C "$folder" config.h &&
		make -s -C "$folder" -j"$cores" rdmad rdmad-emu || return
	# Older run-times cannot start under newer kernels' wider randomisation. A container may
	# forbid turning that off.
	"${fixed_addresses[@]}" true || fixed_addresses=()
	local pytest=("${fixed_addresses[@]}" "${pytest[@]}")
	# Otherwise GLib shares slices and converted error texts under locks that the sanitizer cannot see.
	G_SLICE=always-malloc CHARSET=UTF-8 TSAN_OPTIONS=suppressions=$top/tests/harness/tsan.supp \
		RDMAD_BUILD_DIR=$folder run_pytest tests/daemon/test_model.py
}

stage_guest() {
	local choice=()
	$is_whole_guest || choice=(-m "soft_roce and not system")
	scripts/unpack sshd prometheus pyverbs &&
		run_pytest_in_guest "${choice[@]}" "${pytest_arguments[@]:-tests}"
}

# On the plain build, since an image has no sanitizers' libraries.
stage_fleet() {
	local status=0 build=$top/build/plain
	local -x RDMAD_BUILD_DIR=$build
	stage_build && scripts/unpack slurm && tests/fleet/prepare || status=$?
	[ "$status" != "$skipped_status" ] || report_counts 0 0 1
	[ "$status" = 0 ] || return "$status"
	run_pytest tests/fleet || status=$?
	run_pytest_in_guest tests/fleet || status=$?
	return "$status"
}

stage_schema() {
	"$build/rdmad" --schema | diff -u protocol/openrpc.json - && return
	echo "To accept the change: ${build#"$top/"}/rdmad --schema >protocol/openrpc.json"
	return 1
}

# At -O2, as packagers build, where the compiler finds more to warn of.
stage_distcheck() {
	configure_in dist --enable-werror &&
		make -s -C "$top/build/dist" -j"$cores" distcheck \
			DISTCHECK_CONFIGURE_FLAGS="--quiet --enable-werror CFLAGS=-O2"
}

fetch_rdma_core() { # prefix
	[ ! -e "$1/lib/pkgconfig/libmlx5.pc" ] || return 0
	command -v micromamba >/dev/null ||
		{ echo "NOT TESTED: rdma-core $newest_rdma_core needs micromamba in PATH."; return 1; }
	rm -rf "$1"
	micromamba create -q -y -p "$1" --override-channels -c conda-forge "rdma-core=$newest_rdma_core"
}

# Its ibv_devinfo and pingpongs come first in PATH. pyverbs and perftest stay the distribution's.
stage_newest() {
	local build=$top/build/newest prefix=$top/build/rdma-core-$newest_rdma_core
	fetch_rdma_core "$prefix" &&
		configure_in newest --enable-werror --sysconfdir=/etc --localstatedir=/var CC=clang \
			CFLAGS=-O0 PKG_CONFIG_PATH="$prefix/lib/pkgconfig" LDFLAGS="-Wl,-rpath,$prefix/lib" &&
		make -s -C "$build" -j"$cores" check VERBOSE=1 &&
		stage_schema || return
	# Otherwise the tests that need these would be left out, and nobody would know.
	[ "$(grep -cE '^#define HAVE_(DECL_MLX5DV_VAR_EXPORT|STRUCT_MLX5DV_CONTEXT_ATTR_FDS) 1' \
		"$build/config.h")" = 2 ] || { echo "configure has missed the newer calls."; return 1; }
	# Without "fuzz" in this setting, the generated calls run too.
	PATH=$prefix/bin:$PATH RDMAD_BUILD_DIR=$build run_pytest -n "$workers" --dist loadfile \
		-o "norecursedirs=fleet packages" --ignore tests/fuzz/test_targets.py -m "not pyverbs" \
		"${pytest_arguments[@]:-tests}"
}

stage_packages() {
	if ! command -v dpkg-buildpackage >/dev/null; then
		echo "SKIPPED: the package tests need Debian's tools"
		report_counts 0 0 1
		return "$skipped_status"
	fi
	tests/packages/build build/packages && run_pytest tests/packages
}

stage_format() {
	sources -name '*.[ch]' | xargs -r clang-format --dry-run --Werror
}

# The analyzer's default search depth takes several times as long as all other checks together.
stage_tidy() {
	local flags
	read -ra flags < <(make -s -C "$build" print-tidy-flags)
	sources -name '*.c' | xargs -r -P "$cores" -I {} clang-tidy --quiet {} -- "${flags[@]}" \
		-Xclang -analyzer-config -Xclang max-nodes=20000 2>&1 |
		sed '/^[0-9]* warnings\? generated/d'
}

stage_shellcheck() {
	sources -name '*.sh' -o -name '*.bash' -o -name '*.in' -o ! -name '*.*' ! -name 'configure*' |
		xargs grep -lE -m1 '^#!.*sh\b|^# shellcheck shell=' | xargs shellcheck -x
}

stage_flake8() {
	sources -name '*.py' | xargs -r flake8
}

stage_mypy() {
	sources -name '*.py' \( ! -path './tests/*' -o -path './tests/bench/*' \) |
		xargs -r mypy --strict --cache-dir "$build/mypy"
}

stage_build() {
	local sanitizers=(--enable-sanitizers)
	[ "${build##*/}" != plain ] || sanitizers=()
	configure_in "${build##*/}" --enable-werror "${sanitizers[@]}" --sysconfdir=/etc \
		--localstatedir=/var CFLAGS="-O0 -g" &&
		make -s -C "$build" -j"$cores" check TESTS= &&
		rm -rf "$build/root" &&
		make -s -C "$build" install DESTDIR="$build/root"
}
