# cmake -Dstem=FOLDER/NAME -Dstage=before|after -P IngotKeepDates.cmake
#
# Runs around `ingot compile`, so that a text file which comes out the same keeps its date.
cmake_policy(VERSION 3.20...3.24)

foreach(ending .h _c.h .cpp .cu .mjs .d.mts .cxxflags .ldflags)
  set(file "${stem}${ending}")
  if(stage STREQUAL "before" AND EXISTS "${file}")
    # ingot replaces a file rather than writing into it, so the link keeps the old one.
    file(CREATE_LINK "${file}" "${file}.old" COPY_ON_ERROR)
  elseif(stage STREQUAL "after" AND EXISTS "${file}.old")
    file(SHA256 "${file}" new)
    file(SHA256 "${file}.old" old)
    if(new STREQUAL old)
      file(RENAME "${file}.old" "${file}")
    endif()
    file(REMOVE "${file}.old")
  endif()
endforeach()
