ingot_add_component(ingot_passes loops)
target_link_libraries(ingot_passes PUBLIC ingot_ir ingot_aten)

# GCC 15 wrongly warns of a bad delete where this file moves a std::variant.
set_source_files_properties(remove_mutation.cpp PROPERTIES
                            COMPILE_OPTIONS -Wno-free-nonheap-object)
