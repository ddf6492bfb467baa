cmake_minimum_required(VERSION 3.24)
project(Browser LANGUAGES CXX)

find_package(Ingot REQUIRED)

# export.py puts the archive and the labels in the build folder.
ingot_add_model(classifier MODEL "${PROJECT_BINARY_DIR}/classifier.pt2" JS PRECISION fp16)

# The site is static files alone.
get_target_property(built classifier INGOT_JS_FOLDER)
add_custom_target(site ALL
  COMMAND "${CMAKE_COMMAND}" -E make_directory site
  COMMAND "${CMAKE_COMMAND}" -E copy "${PROJECT_SOURCE_DIR}/index.html"
          "${PROJECT_SOURCE_DIR}/page.mjs" labels.txt "${built}/classifier.mjs"
          "${built}/classifier.wasm" "${built}/classifier.weights" site
  VERBATIM)
add_dependencies(site classifier_wasm)
