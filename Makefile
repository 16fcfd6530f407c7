# A front for Meson: `make` builds build/allot, `make sanitize` the checked build with its tests.
.PHONY: all sanitize test clean

all: build/build.ninja
	scripts/with-tools ninja -C build

sanitize: build-sanitize/build.ninja
	scripts/with-tools ninja -C build-sanitize

build/build.ninja:
	scripts/with-tools meson setup build

build-sanitize/build.ninja:
	scripts/with-tools meson setup build-sanitize -Doptimization=1 -Db_sanitize=address,undefined -Dwerror=true -Dtests=true

test:
	scripts/test

clean:
	rm -rf build build-sanitize
