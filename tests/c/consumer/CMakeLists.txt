cmake_minimum_required(VERSION 3.16)
project(consumer C)

find_package(tymeac REQUIRED)

add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE tymeac::tymeac)
