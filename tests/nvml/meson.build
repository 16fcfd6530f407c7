shared_library('nvidia-ml', 'stand_in.c', soversion: '1', c_args: '-Wno-missing-prototypes')
