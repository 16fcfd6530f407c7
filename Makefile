# A front for Meson: `make` builds build/allot, `make sanitize` the checked build with its tests.
.PHONY: all sanitize install uninstall deb test clean

PREFIX ?= /usr/local
# The build that is installed and packaged.
BUILD ?= build

all: build/build.ninja
	scripts/with-tools ninja -C build

sanitize: build-sanitize/build.ninja
	scripts/with-tools ninja -C build-sanitize

build/build.ninja:
	scripts/with-tools meson setup build -Db_lto=true

build-sanitize/build.ninja:
	scripts/with-tools meson setup build-sanitize -Doptimization=1 -Ddebug=false -Dc_args=-g1 -Db_sanitize=address,undefined -Dwerror=true -Dtests=true

# The program does not know its prefix, so a change of it compiles nothing.
install: $(BUILD)/build.ninja
	grep -qF '"prefix", "value": "$(PREFIX)"' $(BUILD)/meson-info/intro-buildoptions.json || \
	    scripts/with-tools meson configure $(BUILD) --prefix '$(PREFIX)'
	scripts/with-tools meson install -C $(BUILD) --quiet \
	    --destdir "$(if $(DESTDIR),$$(realpath -m '$(DESTDIR)'))"

# Removes what the last `make install` put in place.
uninstall:
	scripts/with-tools ninja -C $(BUILD) uninstall

deb:
	scripts/deb $(BUILD)

test:
	scripts/test

clean:
	rm -rf build build-sanitize
