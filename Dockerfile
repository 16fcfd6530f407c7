# docker build -t allot:0.1.0 .
FROM debian:12-slim AS build
WORKDIR /src
COPY scripts scripts
RUN scripts/setup && apt-get install --yes --no-install-recommends ca-certificates
COPY . .
RUN make && scripts/rootfs /image

# The program and its libraries: no shell, and no package manager.
FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
USER 65532:65532
ENTRYPOINT ["allot"]
CMD ["scheduler", "--listen=0.0.0.0:8080"]
