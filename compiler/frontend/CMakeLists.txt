find_package(libzip REQUIRED)
find_package(nlohmann_json REQUIRED)

ingot_add_component(ingot_frontend)
target_link_libraries(ingot_frontend PUBLIC ingot_ir ingot_aten
                                     PRIVATE libzip::zip nlohmann_json::nlohmann_json)
