# Writes a row {name, text} to `table` for each of `files`, named as #include names it.
set(rows "")
foreach(path IN LISTS files)
  file(RELATIVE_PATH name ${support} ${path})
  string(REGEX MATCH "/(.*)" below_include_or_src ${name})
  file(READ ${path} text)
  string(APPEND rows "{\"${CMAKE_MATCH_1}\", R\"support(${text})support\"},\n")
endforeach()
file(WRITE ${table} "${rows}")
