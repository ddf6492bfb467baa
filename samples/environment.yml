# The libraries of the chat and transcribe samples. `./dev samples` installs them beside the toolchain.
channels: [conda-forge]
dependencies:
  - llama.cpp=*=cpu*
  - libsndfile
  - soxr
  - flite # Speaks the sentences that the transcriber is tested on.
