find_package(libzip REQUIRED)
find_package(nlohmann_json REQUIRED)

ingot_add_component(ingot_frontend)
target_link_libraries(ingot_frontend PUBLIC ingot_ir ingot_aten
                                     PRIVATE libzip::zip nlohmann_json::nlohmann_json)

# GCC 15 wrongly warns of a bad delete where these files move a std::variant.
set_source_files_properties(functionalized.cpp higher_order.cpp PROPERTIES
                            COMPILE_OPTIONS -Wno-free-nonheap-object)
